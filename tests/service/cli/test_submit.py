"""`submit` against the real API, with no worker behind it."""

import threading

from service import admin
from tests.service.rigs import eventually, free_port


def test_no_wait_prints_the_id_and_sending_again_gives_the_same(daedalus, site, candidate, monkeypatch):
    monkeypatch.setenv("DAEDALUS_URL", site.url)
    first = daedalus("submit", candidate(), "--no-wait", "--bed", "shift-wide")
    assert (first.status, site.client.verdict(first.out.strip()).bed) == (0, "shift-wide")
    again = daedalus("submit", candidate(), "--no-wait", "--bed", "shift-wide", "--json")
    assert (again.json["id"], again.json["repeated"]) == (first.out.strip(), True)


def test_a_refused_candidate_ends_as_it_does_under_grade(daedalus, site, candidate):
    folder = candidate(claims=["causal"])
    sent, graded = daedalus("submit", folder, "--url", site.url, "--json"), daedalus("grade", folder, "--json")
    assert (sent.status, sent.json) == (1, graded.json)


def test_an_unknown_bed_is_the_callers_mistake_or_the_manifests(daedalus, site, candidate):
    assert daedalus("submit", candidate(), "--url", site.url, "--bed", "shfit").status == 2
    assert daedalus("submit", candidate(bed="shfit"), "--url", site.url).status == 1


def test_the_token_comes_from_the_environment(daedalus, site, candidate, monkeypatch):
    token = admin.create_token(site.settings, "ada")
    refused = daedalus("submit", candidate(), "--url", site.url)
    assert refused.status == 2
    assert "DAEDALUS_TOKEN" in refused.err
    monkeypatch.setenv("DAEDALUS_TOKEN", token)
    assert daedalus("submit", candidate(), "--url", site.url, "--no-wait").status == 0
    assert token not in daedalus("submit", "--help").out


def test_a_server_that_is_not_there_says_nothing_about_the_candidate(daedalus, candidate):
    ended = daedalus("submit", candidate(), "--url", f"localhost:{free_port()}")
    assert (ended.status, ended.out) == (3, "")
    assert "Nothing answers" in ended.err


def test_waiting_shows_the_place_in_the_queue_and_ends_on_a_cancel(daedalus, site, candidate):
    def cancel():
        [waiting] = eventually(lambda: list(site.client.submissions()))
        eventually(lambda: 'route="verdict_held"' in site.http.get("/metrics").text)
        site.client.cancel(waiting.id)

    threading.Thread(target=cancel).start()
    ended = daedalus("submit", candidate(), "--url", site.url)
    assert ended.status == 3
    assert "queued, in place 1; waiting for a worker" in ended.err
    assert "was cancelled" in ended.err


def test_regrade_counts_the_entries(daedalus):
    ended = daedalus("regrade", "shift")
    assert (ended.status, ended.out.split()[-1]) == (0, "0")
