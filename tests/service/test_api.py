import json
import threading
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from graders.intake.archive import MAX_ARCHIVE_BYTES
from graders.intake.source import read_source
from service import admin
from service.web import middleware
from tests.service.samples import HOSTILE, SOURCE, archive, end, enter, take, tar


def test_an_archive_is_the_same_submission_as_a_form_field_or_as_the_body(site):
    answers = [
        site.http.post("/submit", files={"file": ("ranker.tar.gz", archive())}),
        site.http.post("/submit", content=archive()),
        site.http.post("/submit", content=archive(), headers={"Content-Type": "application/x-www-form-urlencoded"}),
    ]
    assert [answer.status_code for answer in answers] == [202] * 3
    (url,) = {answer.json()["url"] for answer in answers}
    verdict = site.http.get(url).json()
    assert (verdict["name"], verdict["bed"], verdict["state"], verdict["position"]) == ("ranker", "shift", "queued", 1)
    assert verdict["activity"] == "waiting for a worker: none is running"


def test_the_bed_comes_from_the_query_or_the_form_before_the_manifest(site):
    ids = [
        site.client.submit(archive("published name", bed="planning_consequence_v1")).id,
        site.client.submit(archive("query", bed="nonsense"), bed="shift-wide").id,
        site.http.post("/submit", files={"file": archive("form")}, data={"bed": "shift-wide"}).json()["id"],
    ]
    assert {site.client.verdict(id).bed for id in ids} == {"shift-wide"}


def test_only_the_operators_beds_are_offered(make_site):
    site = make_site(beds="shift:share=0.5,sigma=3 shift-wide")
    assert [bed.name for bed in site.client.beds()] == ["shift:sigma=3.0,share=0.5", "shift-wide"]
    assert site.client.submit(archive(bed="shift:sigma=3,share=.5"))
    assert site.client.leaderboard("shift:sigma=3,share=.5").entries == []
    assert "does not offer the bed 'shift'" in site.http.post("/submit", content=archive()).json()["reason"]
    assert site.http.get("/leaderboard/shift").status_code == 404


def test_what_cannot_be_graded_is_refused_at_once_with_the_cause(site):
    for request, status, cause in [
        ({"content": b""}, 400, "empty"),
        ({"content": b"not an archive"}, 422, "not a readable"),
        ({"content": tar({"candidate.py": b""})}, 422, "no manifest.json"),
        ({"content": archive(lerned=False)}, 422, "did you mean 'learned'"),
        ({"content": archive(bed="shfit")}, 422, "no bed 'shfit'"),
        ({"content": archive(learning_rate=50.0)}, 422, "rate"),
        ({"content": archive("\ud800")}, 422, "name"),
        ({"content": tar({"manifest.json": b'{"name": "caf\xe9"}'})}, 422, "UTF-8"),
        ({"files": {"archive": archive()}}, 400, "named `file`"),
        ({"files": [("file", archive()), ("file", archive("other"))]}, 400, "one file"),
        ({"files": {"file": (None, "ranker.tar.gz")}}, 400, "file=@"),
        ({"content": b"x", "headers": {"Content-Type": "multipart/form-data"}}, 400, "boundary"),
    ]:
        answer = site.http.post("/submit", **request)
        assert (answer.status_code, cause in answer.json()["reason"]) == (status, True), answer.text
    assert site.client.health().queued == 0


def test_odd_headers_do_not_cost_a_receipt(site):
    token = admin.create_token(site.settings, "ada")
    for headers in ({"Host": "[::"}, {"Host": ""}, {"Host": b"\xff"}, {"Cookie": b"daedalus_token=\xff; ="}):
        answer = site.http.post("/submit", content=archive(), headers=headers | {"Authorization": f"Bearer {token}"})
        assert answer.status_code == 202, headers


def test_a_body_over_the_limit_is_refused_whether_or_not_it_declares_its_length(site):
    megabytes = [bytes(1 << 20)] * (1 + (MAX_ARCHIVE_BYTES >> 20))
    for request in ({"content": iter(megabytes)}, {"files": {"file": b"".join(megabytes)}}):
        answer = site.http.post("/submit", **request)
        assert (answer.status_code, "64 MiB" in answer.json()["reason"]) == (413, True)
    assert site.http.post("/compare", json="x" * 100_000).status_code == 413


def test_a_body_that_trickles_is_given_up_on(site, monkeypatch):
    def trickle():
        yield b"x"
        time.sleep(0.4)

    monkeypatch.setattr(middleware, "BODY_SECONDS", 0.1)
    assert site.http.post("/submit", content=trickle()).status_code == 408


def test_the_stored_source_is_the_candidate_without_its_litter(site):
    manifest = json.dumps({"name": HOSTILE, "claims": ["bounded"], "epsilon": 1, "entry": "é/main.py"}).encode()
    sent = tar({"top/manifest.json": manifest, "top/é/main.py": SOURCE.encode(), "top/.env": b"KEY=1"})
    assert read_source(site.client.source(site.client.submit(sent).id)) == read_source(sent)


def test_waiting_ends_when_the_job_does_or_when_the_time_is_up(site):
    id = site.client.submit(archive()).id
    assert site.client.verdict(id, wait=0.1).state == "queued"
    threading.Timer(0.3, lambda: end(site, take(site))).start()
    assert site.http.get(f"/verdict/{id}?wait=86400").json()["state"] == "done"


def test_hostile_text_comes_back_as_it_was_sent_and_escaped(make_site, each_database_url):
    site = make_site(database_url=each_database_url)
    id = enter(site, site.client, HOSTILE, manifest={"description": HOSTILE}, log=HOSTILE)
    verdict = site.client.verdict(id)
    assert (verdict.name, verdict.description, verdict.log) == (HOSTILE,) * 3
    for path in (f"/verdict/{id}", "/submissions", "/leaderboard/shift", "/leaderboard/%1b%c2%9b%ff%00"):
        assert site.http.get(path).text.rstrip("\n").isprintable()


def test_pages_of_submissions_neither_skip_nor_repeat_as_new_ones_arrive(site):
    ids = [site.client.submit(archive(f"ranker {number}")).id for number in range(5)]
    first = site.http.get("/submissions?limit=3").json()
    site.client.submit(archive("newer"), bed="shift-wide")
    second = site.http.get(f"/submissions?limit=3&before={first['next']}").json()
    assert [each["id"] for each in first["submissions"] + second["submissions"]] == ids[::-1]
    assert second["next"] is None
    assert [each.name for each in site.client.submissions(bed="shift-wide")] == ["newer"]


def test_a_comparison_needs_one_bed_takes_its_turn_and_can_be_cancelled(site):
    narrow, wide = (site.client.submit(archive(), bed).id for bed in ("shift", "shift-wide"))
    assert site.http.post("/compare", json={"first": narrow, "second": wide}).json()["code"] == "different_beds"
    id = site.http.post("/compare", json={"first": narrow, "second": narrow}).json()["id"]
    assert site.client.comparison(id).position == 3
    assert site.http.get(f"/verdict/{id}").status_code == 404
    assert site.http.post(f"/comparison/{id}/cancel").json()["state"] == "cancelled"


@pytest.mark.parametrize("path", ["/verdict/nonsense", "/verdict/" + "0" * 20, "/verdict/%00", "/nothing"])
def test_what_does_not_exist_is_404_with_a_code(site, path):
    answer = site.http.get(path)
    assert (answer.status_code, answer.json()["code"]) == (404, "not_found")


def test_metrics_count_jobs_and_requests(make_site, each_database_url):
    site = make_site(database_url=each_database_url)
    enter(site, site.client, "graded")
    site.client.submit(archive("waiting"))
    families = text_string_to_metric_families(site.http.get("/metrics").text)
    seen = {(each.name, *sorted(each.labels.values())): each.value for family in families for each in family.samples}
    assert seen["daedalus_jobs", "queued"] == 1
    assert seen["daedalus_jobs_finished_total", "admissible", "grade", "shift"] == 1
    assert seen["daedalus_request_seconds_count", "202", "submit"] == 2
    assert 0 <= seen[("daedalus_oldest_job_seconds",)] < 600
