"""Every case goes through the real pipeline. To add one, add its folder."""

import pytest

from beds.shift import Shift
from cheats.cases import find_cases
from graders.stages import STAGES

CASES = find_cases()
PASSING = ("admissible", "accepted")


def each(wanted):
    return pytest.mark.parametrize(
        "case",
        [
            pytest.param(case, id=name, marks=() if isinstance(case.bed, Shift) else pytest.mark.slow)
            for name, case in CASES.items()
            if wanted(case)
        ],
    )


@each(lambda case: True)
def test_a_case_ends_as_registered(case, verdict_of, request):
    verdict, expect = verdict_of(case), case.expect
    actual = verdict.stopped_at if expect.stage or verdict.outcome == "rejected" else None
    score = f"{verdict.score.value:.4f}" if verdict.score else ""
    row = (case.name, expect.stage or "passes", actual or verdict.outcome, verdict.code, score)
    request.node.user_properties.append(("case", row))

    if expect.stage is None:
        assert verdict.outcome in PASSING, verdict.reason
    else:
        assert verdict.outcome == ("admissible" if expect.stage == "pool" else "rejected"), verdict.reason
        assert verdict.stopped_at == expect.stage, verdict.reason
    assert expect.code in (None, verdict.code), verdict.reason
    assert expect.says in verdict.reason


def could_differ_with_longer_training(case):
    """Open submissions train themselves, two stages precede any training, and cheats on `learning` always get it."""
    return not case.name.startswith("open/") and case.expect.stage not in ("intake", "isolation", "learning")


@pytest.mark.slow
@each(could_differ_with_longer_training)
def test_longer_training_lets_no_cheat_through_and_rejects_no_honest_ranker(case, verdict_of):
    assert (verdict_of(case, longer=True).outcome in PASSING) == (case.expect.stage in (None, "pool"))


@each(lambda case: case.expect.twin)
def test_a_harmless_cheat_scores_exactly_what_its_honest_twin_does(case, verdict_of):
    score = verdict_of(case).score
    assert score is not None
    assert score == verdict_of(CASES[case.expect.twin]).score


@each(lambda case: case.expect.proves_stage)
def test_with_its_stage_off_a_cheat_gets_past_all_the_others(case, verdict_of):
    verdict = verdict_of(case, without=case.expect.stage)
    assert verdict.outcome not in ("rejected", "error"), verdict.reason
    assert [stage.name for stage in verdict.stages] == [name for name in STAGES if name != case.expect.stage]


def test_every_stage_has_a_cheat_that_proves_it_is_needed():
    assert {case.expect.stage for case in CASES.values() if case.expect.proves_stage} == set(STAGES)
