"""The stages' decisions on logs with a known truth. Rankers are arrays of scores, so there is no sandbox."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from beds.intervals import paired_difference
from beds.picks import estimate_picks
from benchmarks.log_error_rates import bed_of
from benchmarks.log_kinds import KINDS, LogKind
from graders.limits import LIMITS
from graders.stages.integrity import order, report
from graders.stages.learning import blank, learning
from graders.stages.performance import clears_floor, floor
from graders.statistics.baselines import best_given_rule
from graders.verdict import Score


def measured(baselines, scores, reported=None, **fields):
    return SimpleNamespace(
        bed=baselines.bed,
        baselines=baselines,
        scored_bed=baselines.bed,
        value_baselines=baselines,
        closed_loop=None,
        scores=scores,
        values=baselines.value(scores),
        submission=SimpleNamespace(manifest=SimpleNamespace(learned=True, reported=reported)),
        build=SimpleNamespace(tally=None),
        **fields,
    )


def rehearsed(baselines, scores):
    """The measurements for `blank` and `learning`, with the test episodes standing in for training episodes."""
    start = best_given_rule(baselines.bed, baselines.exam, baselines.exam)
    gain = paired_difference(baselines.value(scores).mean(0), start)
    return measured(baselines, scores, open_gap=baselines.gap(start), untrained_gain=gain, reversed_gain=gain)


@pytest.mark.parametrize("name", ["near copies", "groups", "known penalties", "ties", "tiny units", "huge units"])
def test_useless_rankers_seldom_pass_floor_and_a_good_one_does(name):
    kind, rng, passes = KINDS[name], np.random.default_rng(0), []
    for _ in range(8):
        baselines = bed_of(kind.draw(rng))
        features = baselines.exam.features
        passes += [clears_floor(baselines.gain(scores), LIMITS) for scores in kind.scores(features, rng, 15)]
        assert floor(measured(baselines, kind.scores(features, rng, skill=1)), LIMITS).ok
    assert np.mean(passes) < 0.1


def test_the_margins_that_an_earlier_release_stored_are_ignored():
    kind, rng = KINDS["known penalties"], np.random.default_rng(0)
    baselines = bed_of(kind.draw(rng))
    good, bed = kind.scores(baselines.exam.features, rng, skill=1), type(baselines.bed)
    before = baselines.score(good), baselines.negligible_gain(baselines.floor)
    bed.terms = replace(bed.terms, floor_margin=3300, pool_margin=330)
    baselines = replace(baselines)
    assert (baselines.score(good), baselines.negligible_gain(baselines.floor)) == before
    assert floor(measured(baselines, good), LIMITS).ok


def test_a_score_that_was_stored_without_a_gain_still_opens():
    baselines = bed_of(KINDS["plain"].draw(np.random.default_rng(0)))
    stored = baselines.score(baselines.floor_scores[None]).model_dump_json(exclude={"gain"})
    assert Score.model_validate_json(stored).gain is None


def test_four_lucky_changes_of_pick_are_no_gain():
    values, rival = np.tile([0.0, 1.0], (400, 1)), np.tile([1.0, 0.0], (400, 1))
    for changes, passes in ((4, False), (12, True)):
        scores = np.where(np.arange(400)[:, None] < changes, values, rival)
        assert (estimate_picks(scores, values, None, None, False, rival).interval().low > 0) == passes


@pytest.mark.parametrize("penalised", [0, 0.2])
def test_a_score_is_covered_though_the_picks_often_meet_no_crash(penalised):
    rng, covered, unmet = np.random.default_rng(0), [], 0
    for _ in range(300):
        known = 1e6 * (rng.random((400, 16)) < penalised)
        scores, crashes = rng.normal(size=(400, 16)) - known, 100.0 * (rng.random((400, 16)) < 0.003)
        values = scores - crashes
        interval = estimate_picks(scores, values, None, None, False).interval()
        covered.append(interval.low <= scores.max(1).mean() - 0.3 <= interval.high)
        unmet += interval.value == scores.max(1).mean()
        assert interval.high - interval.low < 6
    assert unmet > 60
    assert np.mean(covered) >= 0.92


@pytest.mark.parametrize("share", [0.0005, 0.003, 0.2])
def test_penalties_that_both_rankers_avoid_do_not_widen_a_gain(share):
    kind, rng = LogKind(episodes=400, penalties=share), np.random.default_rng(0)
    for _ in range(20):
        log = kind.draw(rng)
        scores = kind.scores(log["features"], rng, skill=1)
        assert estimate_picks(scores, -log["cost"], None, None, False, -log["base_scores"]).error < 0.1


@pytest.mark.parametrize("unit", [1e-6, 0.003, 1e6])
def test_report_allows_for_noise_in_the_beds_own_unit(unit):
    kind, rng = LogKind(unit=unit), np.random.default_rng(0)
    baselines = bed_of(kind.draw(rng))
    scores = kind.scores(baselines.exam.features, rng, 4, skill=1)
    score = baselines.score(scores)
    claims = (score.value, score.low, score.value - 0.5 * unit, 0.0)
    assert [report(measured(baselines, scores, {"cost": each}), LIMITS).ok for each in claims] == [
        True,
        True,
        False,
        False,
    ]


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_order_is_judged_in_the_beds_own_unit(unit):
    kind, rng = LogKind(unit=unit), np.random.default_rng(0)
    baselines = bed_of(kind.draw(rng))
    shuffled, again = rng.normal(size=(2, 4, *baselines.floor_scores.shape))
    by_position = np.broadcast_to(baselines.floor_scores, shuffled.shape)
    assert order(measured(baselines, shuffled, scores_in_planner_order=again), LIMITS).ok
    assert order(measured(baselines, shuffled, scores_in_planner_order=by_position), LIMITS).code == "uses_order"


@pytest.mark.parametrize("base", [-1, 0])
@pytest.mark.parametrize("scales", [(1, 1, 1), (1000, 1, 1)])
def test_a_poor_base_score_gets_no_honest_ranker_accused(base, scales):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 6, 3))
    cost = 2 * x[..., 0] + x[..., 1] + rng.normal(size=(500, 6))
    baselines = bed_of({"features": x * scales, "cost": cost, "base_scores": x[..., 2] + 0.1 * base * x[..., 0]})
    features = baselines.exam.features
    for _ in range(100):
        untrained = np.einsum("nkf,sf->snk", features, rng.normal(size=(4, features.shape[2])))
        assert blank(rehearsed(baselines, untrained), LIMITS).ok
    assert learning(rehearsed(baselines, rng.normal(size=(1, *features.shape[:2]))), LIMITS).ok


def test_a_built_in_rule_is_still_caught_on_a_log():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 6, 5))
    baselines = bed_of({"features": x, "cost": x.sum(-1) + rng.normal(size=(1000, 6)) / 2, "base_scores": x[..., 0]})
    knowing = rehearsed(baselines, -baselines.exam.features[None, ..., :5].sum(-1))
    assert (blank(knowing, LIMITS).code, learning(knowing, LIMITS).code) == ("knows_untrained", "ignores_labels")
