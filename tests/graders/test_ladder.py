"""What a server releases of verdicts on a fixed test set."""

import numpy as np
import pytest

from benchmarks.log_error_rates import bed_of
from benchmarks.log_kinds import KINDS
from cheats.void_beds import sound
from graders.stages import STAGES
from graders.statistics import ladder
from graders.verdict import Pool, PoolMember, StageResult, Verdict


@pytest.fixture(scope="module", params=["cost", "success"])
def baselines(request):
    return bed_of(sound(episodes=500, objective=request.param))


@pytest.fixture(scope="module")
def scale(baselines):
    return ladder.Scale.of(baselines)


def released(baselines, scale, scores, stopped_at="pool", best=None, misses=0, reference=0.0):
    """Release a verdict whose every field and reason holds an exact figure. `reference` is the pool's closure."""
    score, names = baselines.score(scores[None]), list(STAGES)[: list(STAGES).index(stopped_at) + 1]
    told = {name: f"{score.value!r}" if name in ladder.SEES_LABELS else "Fine." for name in names}
    member = PoolMember(name="linear", score=score.floor + reference * (score.top - score.floor), gain=score.gain)
    verdict = Verdict(
        name="try",
        bed="mine",
        outcome="admissible" if stopped_at == "pool" else "rejected",
        stopped_at=stopped_at,
        reason=told[stopped_at],
        score=score,
        pool=Pool(members=[member], room=0.1),
        stages=[StageResult(name=name, passed=name != stopped_at, reason=told[name], seconds=1) for name in names],
    )
    return ladder.release(verdict, ladder.Entry(scale, baselines.gain(scores)), best, misses)


def hindsight_in(share, baselines, rng):
    """Scores that pick the best candidate in that share of the episodes, and the floor's in the others."""
    exam = baselines.exam
    return np.where(rng.random((len(exam.expected), 1)) < share, exam.expected, baselines.floor_scores)


def test_all_that_fall_short_end_alike_whatever_their_score_or_stage(baselines, scale):
    rng, floor = np.random.default_rng(0), baselines.floor_scores
    tries = [(floor + size * rng.normal(size=floor.shape), "pool") for size in (0, 0.1, 10)]
    tries += [(baselines.exam.expected, stage) for stage in ("order", "ceiling", "report", "floor")]
    (text,) = {released(baselines, scale, *each).model_dump_json() for each in tries}
    score = Verdict.model_validate_json(text).score
    assert (score.value, score.gain.high) == (pytest.approx(baselines.bounds.floor), 0)


def test_a_climb_tells_one_multiple_of_the_step_and_nothing_else(baselines, scale):
    rng, by_gain = np.random.default_rng(0), {}
    for _ in range(40):
        scores = hindsight_in(0.6, baselines, rng)
        told = released(baselines, scale, scores, reference=0.3)
        assert told.score.gain.value == pytest.approx(baselines.gain(scores).mean, abs=0.5001 * scale.step)
        by_gain.setdefault(round(baselines.gain(scores).mean / scale.step), set()).add(told.model_dump_json())
    assert 1 < len(by_gain) < 10
    assert all(len(texts) == 1 for texts in by_gain.values())


@pytest.mark.parametrize(("reference", "outcome"), [(0, "accepted"), (0.99, "admissible")])
def test_the_outcome_follows_from_the_released_gain(baselines, scale, reference, outcome):
    told = released(baselines, scale, baselines.exam.expected, reference=reference)
    assert (told.outcome, told.stages[-1].passed) == (outcome, outcome == "accepted")
    assert told.score.closure == pytest.approx(1, abs=0.05)


def test_only_a_sure_advance_on_the_owners_best_climbs(baselines, scale):
    half = hindsight_in(0.5, baselines, np.random.default_rng(0))
    best = released(baselines, scale, half).score
    assert released(baselines, scale, half, best=best).score == best
    assert not released(baselines, scale, half, best=best).ladder.climbed
    assert released(baselines, scale, baselines.exam.expected, best=best).ladder.climbed


def test_the_risk_of_luck_stays_under_five_per_cent_however_many_tries_there_are():
    risks = [(1 - ladder.confidence_after(misses)) / 2 for misses in range(100_000)]
    assert risks[0] == pytest.approx(0.025)
    assert min(risks) > 0
    assert sum(risks) < 0.04


def test_keeping_whichever_random_changes_seem_to_help_fools_exact_scores_and_not_the_ladder(baselines, scale):
    def boosted(helps):
        rng, scores = np.random.default_rng(0), baselines.floor_scores
        for number in range(200):
            tried = scores + 3 * rng.normal(size=scores.shape) * (rng.random((len(scores), 1)) < 0.03)
            scores = tried if helps(tried, scores, number) else scores
        return baselines.gain(scores).mean

    assert boosted(lambda tried, scores, _: baselines.value(tried).mean() > baselines.value(scores).mean()) > scale.step
    assert boosted(lambda tried, _, misses: released(baselines, scale, tried, misses=misses).ladder.climbed) == 0


@pytest.mark.parametrize("kind", ["known penalties", "rare known penalties", "near copies"])
def test_the_step_is_a_small_share_of_the_gap_whatever_the_other_candidates_cost(kind):
    bounds = bed_of(KINDS[kind].draw(np.random.default_rng(0))).bounds
    assert bounds.resolution / (bounds.floor - bounds.top) == pytest.approx(400**-0.5, rel=0.15)
