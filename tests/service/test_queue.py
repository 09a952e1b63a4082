"""A submission that got its 202 ends in exactly one verdict, and owners take turns."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from beds.shift import Shift, ShiftWide
from service.client import Refusal
from service.store import holders, queue, results, workers
from service.store.tables import Presence
from tests.service.samples import archive, end, fail, lapse, take


@pytest.fixture
def database_url(each_database_url):
    return each_database_url


def test_a_job_whose_worker_falls_silent_goes_to_another_and_only_that_one_is_heard(site):
    id = site.client.submit(archive()).id
    first = take(site)
    assert take(site) is None
    lapse(site, first)
    assert site.client.verdict(id).state == "running"
    second = take(site)
    assert not end(site, first, closure=0.1)
    assert end(site, second, closure=0.9)
    assert not end(site, second, closure=0.2)
    verdict = site.client.verdict(id)
    assert (verdict.state, verdict.attempts, verdict.score.closure) == ("done", 2, 0.9)


def test_an_interrupted_job_goes_before_those_that_have_not_started(site):
    site.client.submit(archive("interrupted"))
    taken = take(site)
    site.client.submit(archive("fresh"))
    lapse(site, taken)
    assert take(site).id == taken.id


def test_a_job_that_kills_each_worker_ends_in_error_and_does_not_block_the_next(make_site):
    site = make_site(attempts=2)
    poison, healthy = (site.client.submit(archive(name)).id for name in ("poison", "healthy"))
    for _ in range(2):
        lapse(site, take(site))
    assert take(site).id == healthy
    verdict = site.client.verdict(poison)
    assert (verdict.state, verdict.outcome, verdict.code, verdict.name) == ("done", "error", "worker_lost", "poison")


def test_our_fault_is_retried_after_a_pause_and_then_costs_no_quota(make_site):
    site = make_site(attempts=2, daily_quota=1)
    id = site.client.submit(archive()).id
    taken = take(site)
    fail(site, taken)
    assert take(site) is None
    assert site.client.verdict(id).outcome is None
    lapse(site, taken)
    fail(site, take(site))
    assert site.client.verdict(id).outcome == "error"
    assert "It broke." in site.client.verdict(id).reason
    assert site.client.submit(archive()).id != id


def test_workers_that_race_never_share_a_job(make_site):
    sites = [make_site() for _ in range(3)]
    ids = {sites[0].client.submit(archive(f"ranker {number}")).id for number in range(20)}
    with ThreadPoolExecutor(6) as pool:
        taken = [job.id for job in pool.map(take, sites * 10) if job]
    assert sorted(taken) == sorted(ids)


def test_the_same_content_sent_at_once_to_two_servers_is_one_submission(make_site):
    sites = [make_site() for _ in range(2)]
    with ThreadPoolExecutor(8) as pool:
        receipts = list(pool.map(lambda site: site.client.submit(archive()), sites * 4))
    assert len({receipt.id for receipt in receipts}) == 1
    assert sum(not receipt.repeated for receipt in receipts) == 1


def test_a_flood_delays_only_its_sender_and_positions_tell_the_true_order(site):
    flooder, other = site.user("flooder"), site.user("other")
    flood = [flooder.submit(archive(f"flood {number}")).id for number in range(8)]
    assert [take(site).id for _ in range(3)] == flood[:3]
    few = [other.submit(archive(f"few {number}")).id for number in range(2)]
    positions = {each.position: each.id for user in (flooder, other) for each in user.submissions() if each.position}
    assert [other.verdict(id).position for id in few] == [2, 4]
    order = [take(site).id for _ in range(7)]
    assert order == [flood[3], few[0], flood[4], few[1], *flood[5:]]
    assert order == [positions[place] for place in range(1, 8)]


def test_an_owner_who_sends_one_at_a_time_cannot_starve_a_backlog(site):
    patient, eager = site.user("patient"), site.user("eager")
    for number in range(3):
        patient.submit(archive(f"patient {number}"))
    owners = []
    for number in range(6):
        if not any(each.state == "queued" for each in eager.submissions()):
            eager.submit(archive(f"eager {number}"))
        owners.append(take(site).owner)
    assert owners == ["patient", "eager"] * 3


def test_a_cancelled_job_never_gets_a_verdict_and_may_be_sent_again(site):
    running, queued = (site.client.submit(archive(name)).id for name in ("running", "queued"))
    taken = take(site)
    assert [site.client.cancel(id).state for id in (running, queued, queued)] == ["cancelled"] * 3
    assert not end(site, taken)
    assert take(site) is None
    assert site.client.verdict(running).outcome is None
    assert site.client.submit(archive("running")).id != running


def test_a_finished_job_cannot_be_cancelled(site):
    id = site.client.submit(archive()).id
    end(site, take(site))
    with pytest.raises(Refusal, match="is done"):
        site.client.cancel(id)
    assert site.client.verdict(id).state == "done"


def test_a_busy_host_costs_no_try_however_often_and_its_job_waits_for_its_owners_turn(make_site):
    site = make_site(attempts=1)
    unlucky, other = site.user("unlucky"), site.user("other")
    id = unlucky.submit(archive()).id
    for number in range(3):
        taken = take(site)
        other.submit(archive(f"other {number}"))
        fail(site, taken, "host_busy")
        lapse(site, taken)
        assert (taken.id, take(site).owner) == (id, "other")
    end(site, take(site))
    assert (unlucky.verdict(id).outcome, unlucky.verdict(id).attempts) == ("admissible", 1)


def test_a_worker_that_was_only_paused_gives_its_try_back(make_site):
    site = make_site(attempts=2)
    id = site.client.submit(archive()).id
    paused = take(site)
    for _ in range(3):
        lapse(site, paused)
        successor = take(site)
        with site.database.writing() as session:
            assert queue.still_held(session, paused) is None
            results.refund_try(session, paused)
        paused = successor
    end(site, paused)
    assert (site.client.verdict(id).outcome, site.client.verdict(id).attempts) == ("admissible", 1)


def test_a_pause_during_the_last_try_does_not_lose_the_job_but_a_death_ends_it(make_site):
    site = make_site(attempts=1)
    id = site.client.submit(archive()).id
    paused = take(site)
    with holders.holding(site.database.engine, paused):
        lapse(site, paused)
        successor = take(site)
        with site.database.writing() as session:
            results.refund_try(session, paused)  # it wakes
    assert (successor.id, site.client.verdict(id).attempts) == (id, 1)
    with holders.holding(site.database.engine, successor):
        lapse(site, successor)
    assert take(site) is None
    assert site.client.verdict(id).code == "worker_lost"


def test_a_job_goes_only_to_a_worker_that_has_its_bed_and_says_what_it_waits_for(site):
    wide, narrow = (site.client.submit(archive(), bed).id for bed in ("shift-wide", "shift"))
    with site.database.writing() as session:
        workers.announce(session, Presence(worker="w", host="h", expires_at=1e12, missing_beds="push shift-wide"))
    assert (take(site, [Shift()]).id, take(site, [Shift()])) == (narrow, None)
    waiting = site.client.verdict(wide)
    assert (waiting.attempts, waiting.activity) == (0, "waiting for a worker that has the bed shift-wide")
    assert take(site, [Shift(), ShiftWide()]).id == wide


def test_only_a_rejection_by_another_version_of_the_grader_is_graded_anew(site, monkeypatch):
    for outcome in ("rejected", "admissible"):
        site.client.submit(archive(outcome))
        end(site, take(site), outcome=outcome)
    assert site.client.submit(archive("rejected")).repeated
    monkeypatch.setattr("service.store.admission.grader_digest", lambda: "newer")
    names = ("admissible", "rejected", "rejected")
    assert [site.client.submit(archive(name)).repeated for name in names] == [True, False, True]


def test_a_comparison_that_is_asked_for_again_runs_once(site):
    pair = {side: site.client.submit(archive(side)).id for side in ("first", "second")}

    def ask(key=None, pair=pair):
        return site.http.post("/compare", json=pair, headers={"Idempotency-Key": key} if key else {}).json()

    first = ask("key")
    assert ask("key") == ask() == first | {"repeated": True}
    assert not ask("key", {"first": pair["second"], "second": pair["first"]})["repeated"]
    site.http.post(f"/comparison/{first['id']}/cancel")
    assert [ask(key)["repeated"] for key in ("key", None, "another key")] == [True, False, False]
