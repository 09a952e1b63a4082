import pytest
from sqlmodel import update

from beds.shift import Shift
from service import admin
from service.client import Refusal
from service.schemas import Reference
from service.store import board, regrades
from service.store.tables import Standing
from tests.service.samples import HOSTILE, archive, climb, end, enter, fail, score, take

REFERENCE = Reference(blind=0.25, floor=0.32, ceiling=0.38, has_gap=True, pool={"deepsets": score(0.95)})


@pytest.fixture
def database_url(each_database_url):
    return each_database_url


def sweep(site):
    with site.database.writing() as session:
        board.resume_confirmations(session, [Shift()])


def ranking(client, **options):
    return [(entry.rank, entry.score.closure) for entry in client.leaderboard(**options).entries]


def test_an_entry_that_would_lead_is_unranked_until_a_second_draw_and_that_figure_stands(site):
    enter(site, site.client, "steady", 0.90)
    lucky = site.client.submit(archive("lucky")).id
    end(site, take(site), 0.99)
    assert ranking(site.client) == [(1, 0.90), (None, 0.99)]
    end(site, take(site), 0.85)
    assert ranking(site.client) == [(1, 0.90), (2, 0.85)]
    assert take(site) is None
    assert site.client.verdict(lucky).score.closure == 0.99


def test_an_entry_that_would_not_lead_is_graded_once(site):
    enter(site, site.client, "leader", 0.9)
    site.client.submit(archive("second"))
    end(site, take(site), 0.8)
    assert take(site) is None
    assert [entry.confirmed for entry in site.client.leaderboard().entries] == [True, False]


def test_when_a_challenger_falls_the_next_must_prove_itself_too(site):
    for number in range(3):
        site.client.submit(archive(f"try {number}"))
    for job, closure in zip([take(site) for _ in range(3)], (0.99, 0.98, 0.5), strict=True):
        end(site, job, closure)
    end(site, take(site), 0.7)
    assert ranking(site.client) == [(1, 0.7), (2, 0.5), (None, 0.98)]
    end(site, take(site), outcome="rejected")
    assert ranking(site.client) == [(1, 0.7), (2, 0.5)]
    assert take(site) is None


@pytest.mark.parametrize("cause", ["sandbox_failed", "time_limit"])
def test_a_fault_or_a_stall_in_a_second_draw_neither_ranks_nor_drops_the_entry_and_is_tried_later(make_site, cause):
    site = make_site(attempts=1)
    site.client.submit(archive())
    end(site, take(site), 0.9)
    if cause == "time_limit":
        end(site, take(site), outcome="rejected", code=cause, score=None)
    else:
        fail(site, take(site), cause)
    sweep(site)
    assert (ranking(site.client), take(site)) == ([(None, 0.9)], None)
    with site.database.writing() as session:
        session.exec(update(Standing).values(confirm_after=0))
    sweep(site)
    end(site, take(site), 0.8)
    assert ranking(site.client) == [(1, 0.8)]


def test_a_would_be_leader_on_an_earlier_version_of_the_bed_is_not_graded_again(site):
    site.client.submit(archive())
    end(site, take(site), 0.9, bed_digest="sha256:old")
    with site.database.writing() as session:
        board.store_reference(session, "shift", "sha256:old", REFERENCE)
    assert site.client.health().queued == 1
    assert take(site, [Shift()]) is None
    sweep(site)
    assert site.client.health().queued == 0
    assert ranking(site.client, version="sha256:old") == [(None, 0.9)]


def test_the_ladder_goes_on_through_a_deletion_and_a_new_version_until_the_test_set_changes(site):
    def graded(name, steps, **version):
        id = site.client.submit(archive(name)).id
        climb(site, steps, **version)
        ladder = site.client.verdict(id).ladder
        site.client.delete(id)
        return ladder.climbed, ladder.misses

    assert graded("first", 5) == (True, 0)
    assert graded("after a deletion", 5) == (False, 0)
    assert graded("on a new version", 5, bed_digest="sha256:2", floor=0.3201) == (False, 1)
    assert graded("a real advance", 6, bed_digest="sha256:2") == (True, 2)
    assert graded("on a new test set", 2, bed_digest="sha256:3", floor=0.33) == (True, 2)


def test_only_admissible_and_accepted_entries_rank_and_rules_and_open_submissions_rank_apart(site):
    enter(site, site.client, "rejected", 0.99, outcome="rejected")
    enter(site, site.client, "rule", 0.95, manifest={"learned": False})
    enter(site, site.client, "trees", 0.97, manifest={"kind": "open"}, kind="open", counts=None)
    enter(site, site.client, HOSTILE, 0.9, outcome="accepted")
    shown = site.client.leaderboard()
    assert [(entry.rank, entry.name) for entry in shown.entries] == [(1, HOSTILE)]
    assert [(entry.rank, entry.name) for entry in shown.rules] == [(1, "rule")]
    assert [(entry.rank, entry.name, entry.confirmed) for entry in shown.open] == [(1, "trees", True)]


def test_an_easy_draw_of_episodes_buys_nothing(site):
    enter(site, site.client, "better", score=score(0.95))
    enter(site, site.client, "luckier", score=score(0.90, floor=0.33, ceiling=0.39))
    better, luckier = site.client.leaderboard().entries
    assert better.name == "better"
    assert better.score.value < luckier.score.value


@pytest.mark.parametrize("has_gap", [True, False])
def test_under_the_cost_objective_lower_is_better(site, has_gap):
    for closure in (0.2, 0.8, 0.5):
        cost = score(closure, floor=2, ceiling=1, objective="cost")
        enter(site, site.client, f"{closure}", score=cost if has_gap else cost.model_copy(update={"closure": None}))
    assert [entry.score.value for entry in site.client.leaderboard().entries] == [1.2, 1.5, 1.8]


def test_in_closed_loop_the_larger_gain_leads_even_if_its_draw_showed_no_gap(site):
    closed_loop = {"ceiling": None, "true_simulator": 0.38}
    enter(site, site.client, "worse", score=score(0.5).model_copy(update=closed_loop))
    enter(site, site.client, "better", score=score(0.9).model_copy(update=closed_loop | {"closure": None}))
    assert [entry.name for entry in site.client.leaderboard().entries] == ["better", "worse"]


def test_a_flood_of_entries_pushes_no_other_owner_off_the_board(site):
    flooder, other = site.user("flooder"), site.user("other")
    enter(site, other, "modest", 0.1)
    for number in range(board.SHOWN_PER_OWNER + 3):
        enter(site, flooder, f"flood {number}", 0.9 - number / 100)
    owners = [entry.owner for entry in other.leaderboard().entries]
    assert owners == ["flooder"] * board.SHOWN_PER_OWNER + ["other"]


def test_versions_of_a_bed_never_rank_together_and_a_regrade_carries_entries_over(site):
    old = enter(site, site.client, "old", 0.99, bed_digest="sha256:old")
    with site.database.writing() as session:
        board.store_reference(session, "shift", "sha256:old", REFERENCE)
    assert ranking(site.client) == []
    assert site.client.leaderboard().other_versions == ["sha256:old"]
    assert [admin.regrade(site.settings, "shift") for _ in range(2)] == [1, 0]
    end(site, take(site), 0.8)
    end(site, take(site), 0.7)
    assert ranking(site.client) == [(1, 0.7)]
    assert site.client.leaderboard().entries[0].id == old
    assert ranking(site.client, version="sha256:old") == [(1, 0.99)]
    assert site.client.leaderboard(version="sha256:old").reference == REFERENCE
    assert not site.client.submit(archive("old")).repeated


def test_a_large_regrade_goes_through_the_queue_a_few_at_a_time_and_misses_none(site, monkeypatch):
    monkeypatch.setattr(regrades, "AT_ONCE", 2)
    for number in range(5):
        enter(site, site.client, f"entry {number}", 0.9)
    assert site.client.regrade("shift").queued == 5
    assert site.client.health().queued == 2
    while job := take(site):
        end(site, job, 0.5)
    assert ranking(site.client) == [(rank, 0.5) for rank in range(1, 6)]


def test_the_leader_stays_shown_beneath_its_owners_flood_of_unconfirmed_entries(site):
    enter(site, site.client, "leader", 0.5)
    for number in range(board.SHOWN_PER_OWNER + 1):
        site.client.submit(archive(f"flood {number}"))
    for _ in range(board.SHOWN_PER_OWNER + 1):
        end(site, next(job for job in iter(lambda: take(site), None) if job.kind == "grade"), 0.9)
    assert ranking(site.client) == [(1, 0.5)] + [(None, 0.9)] * board.SHOWN_PER_OWNER


def test_only_the_operator_may_regrade_and_it_costs_users_nothing(make_site):
    site = make_site(daily_quota=2, queue_limit=1)
    user, operator = site.user("user"), site.user("operator", operator=True)
    enter(site, user, "entry")
    with pytest.raises(Refusal, match="Only the operator"):
        user.regrade("shift")
    assert operator.regrade("shift").queued == 1
    assert user.verdict(user.submit(archive("next")).id).position == 2
