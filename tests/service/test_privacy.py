"""On a logged bed, nothing that a submission computed from episodes reaches its owner but the verdict's figures."""

import pytest

from beds.shift import Shift
from cheats.void_beds import sound
from graders.verdict import CurvePoint, StageResult
from service import added_beds
from service.client import Refusal
from service.store import queue, results, storage
from tests.service.samples import archive, climb, end, take, verdict

LEAK = 987654321
STAGE = StageResult(name="blank", passed=False, reason=f"Index {LEAK} is out of bounds.", seconds=1)
CURVE = [CurvePoint(step=1, loss=LEAK), CurvePoint(step=2, loss=LEAK)]


def everything_shown(site, client, id):
    paths = (f"/verdict/{id}", "/submissions", "/leaderboard/shift", f"/verdict/{id}/weights")
    headers = [
        {"authorization": client._http.headers["authorization"], "accept": kind} for kind in ("*/*", "text/html")
    ]
    return "".join(site.http.get(path, headers=each).text for path in paths for each in headers)


@pytest.fixture
def owner(site):
    added_beds.add_bed(site.settings, "mine", sound())
    return site.user("owner")


@pytest.fixture
def operator(site):
    return site.user("operator", operator=True)


def test_neither_progress_nor_a_rejection_tells_the_owner_what_the_operator_sees(site, owner, operator):
    id = owner.submit(archive(), "mine").id
    job = take(site)
    with site.database.writing() as session:
        so_far = verdict(results.blank_report(session, job), "", outcome=None, stages=[STAGE], curve=CURVE)
        queue.write_report(session, queue.still_held(session, job), so_far)
    assert str(LEAK) not in everything_shown(site, owner, id)
    end(site, job, outcome="rejected", reason=STAGE.reason, stages=[STAGE], curve=CURVE, weights=None)
    assert str(LEAK) not in everything_shown(site, owner, id)
    assert operator.verdict(id).reason == STAGE.reason


def test_an_open_submission_cannot_speak_through_its_code_its_log_or_the_size_of_what_is_stored(site, owner, operator):
    def stored(name, size, **ending):
        id = owner.submit(archive(name, kind="open"), "mine").id
        job = next(job for job in iter(lambda: take(site), None) if job.id == id)  # a confirmation may come first
        end(site, job, weights=bytes(size), log=str(LEAK) * size, counts=None, curve=[], **ending)
        assert str(LEAK) not in everything_shown(site, owner, id)
        assert operator.verdict(id).log == str(LEAK) * size
        with site.database.writing() as session:
            size = session.get(type(job), job.number).result_bytes
        return size, owner.verdict(id)

    failed = [StageResult(name="budget", passed=False, reason=str(LEAK), seconds=LEAK)]
    _, told = stored("a", 1, outcome="rejected", stopped_at="budget", code=f"code_{LEAK}", stages=failed)
    assert (told.kind, told.stopped_at, told.code) == ("open", "isolation", "failed_on_episodes")
    assert stored("b", 1)[0] == stored("c", 1000)[0] > 0


def test_neither_a_sealed_reason_nor_an_open_model_that_climbs_shows_in_the_storage_quota(site, owner, operator):
    def growth(finish, **manifest):
        with site.database.reading() as session:
            before = storage.bytes_of(session, "owner")
        id = owner.submit(archive(f"ranker {before}", **manifest), "mine").id
        finish()
        with site.database.reading() as session:
            return id, storage.bytes_of(session, "owner") - before - len(owner.source(id))

    _, short = growth(lambda: end(site, take(site), outcome="rejected", reason="x", weights=None))
    _, long = growth(lambda: end(site, take(site), outcome="rejected", reason="x" * 9999, weights=None))
    id, with_model = growth(lambda: climb(site, 5), kind="open")
    assert short == long == with_model
    assert (operator.weights(id), owner.verdict(id).has_weights) == (b"weights", False)


def test_only_the_operator_gets_the_weights_even_after_the_bed_is_removed(site, owner, operator):
    id, other = owner.submit(archive(), "mine").id, site.user("other")
    end(site, take(site), weights=str(LEAK).encode(), curve=CURVE)
    added_beds.remove_bed(site.settings, "mine")
    assert not any(str(LEAK) in everything_shown(site, each, id) for each in (owner, other))
    assert (owner.verdict(id).has_weights, owner.verdict(id).score) == (False, operator.verdict(id).score)
    with pytest.raises(Refusal, match="are private"):
        owner.weights(id)
    assert (operator.verdict(id).has_weights, operator.weights(id)) == (True, str(LEAK).encode())


def test_a_failed_comparison_tells_its_owner_neither_the_code_nor_the_reason(site, operator):
    class PrivateShift(Shift):
        private = True

    owner = site.user("owner")
    first, second = (owner.cancel(owner.submit(archive(name)).id).id for name in ("first", "second"))
    id = site.http.post("/compare", json={"first": first, "second": second}, headers=owner._http.headers).json()["id"]
    taken = take(site, [PrivateShift()])
    with site.database.writing() as session:
        job = queue.still_held(session, taken)
        failed = results.blank_report(session, job).model_copy(update={"code": f"code_{LEAK}", "reason": str(LEAK)})
        results.finish(session, job, results.Result(failed))
    assert [str(LEAK) in each.comparison(id).model_dump_json() for each in (owner, operator)] == [False, True]


def test_a_bed_that_became_private_while_the_job_waited_counts_as_private(site):
    class PrivateShift(Shift):
        private = True

    owner = site.user("owner")
    id = owner.submit(archive()).id
    end(site, take(site, [PrivateShift()]), weights=str(LEAK).encode(), curve=CURVE)
    assert str(LEAK) not in everything_shown(site, owner, id)


def test_a_public_training_set_gives_the_weights_and_the_curve_but_no_text_from_the_test_set(site):
    class PublicLog(Shift):
        hindsight = True

    owner = site.user("owner")
    id = owner.submit(archive()).id
    end(site, take(site, [PublicLog()]), reason=STAGE.reason, stages=[STAGE], curve=CURVE)
    assert (owner.weights(id), owner.verdict(id).curve) == (b"weights", CURVE)
    assert str(LEAK) not in owner.verdict(id).model_dump_json(exclude={"curve"})
