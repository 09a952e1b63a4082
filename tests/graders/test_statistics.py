"""The estimates, on simulated rankers whose true scores are known."""

import numpy as np
import pytest
from scipy import stats

from beds.intervals import estimate, paired_difference
from beds.shift import Shift
from graders.execution.evaluation import contest
from graders.limits import LIMITS

EPISODES, TRIALS = 512, 2000


def simulate(rng, difficulty, seed_noise, episode_noise=0.002):
    """Values [seeds, episodes]: the episodes' difficulty, the ranker's own luck in each, and each seed's quality."""
    quality = seed_noise * rng.standard_normal((LIMITS.seeds, 1))
    return difficulty + quality + episode_noise * rng.standard_normal(EPISODES)


def accepted(rng, seed_noise, gain):
    """What the stage `pool` decides, on simulated evidence. The reference is trained once, and the ranker twice."""
    reference = seed_noise * rng.standard_normal((LIMITS.seeds, 1))

    def trained():
        quality = gain + seed_noise * rng.standard_normal((LIMITS.seeds, 1))

        def gain_over(exams):
            return paired_difference(quality + 0.003 * rng.standard_normal(exams * EPISODES), reference)

        return gain_over

    measure, margin = trained(), Shift.terms.pool_margin
    return all(gain.low > margin for gain in contest(measure(1), measure, trained, margin, LIMITS))


def test_without_seeds_the_interval_is_students():
    values = np.random.default_rng(0).random(20)
    interval = estimate(values).interval(0.95)
    assert (interval.low, interval.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


def test_without_episode_noise_the_interval_is_welchs():
    ours, theirs = np.array([0.31, 0.35, 0.32, 0.38]), np.array([0.30, 0.31, 0.305, 0.30])
    interval = paired_difference(*(np.tile(seeds[:, None], 10) for seeds in (ours, theirs))).interval(0.95)
    expected = stats.ttest_ind(ours, theirs, equal_var=False).confidence_interval()
    assert (interval.low, interval.high) == pytest.approx(expected)


def test_pairing_removes_what_the_episodes_share():
    difficulty = np.random.default_rng(0).random(EPISODES)
    gain = paired_difference(difficulty + 0.01, difficulty)
    assert (gain.mean, gain.error) == pytest.approx((0.01, 0))


def test_a_ranker_with_no_noise_has_an_interval_of_no_width():
    interval = estimate(np.full((4, 8), 0.25)).interval(0.95)
    assert interval.low == interval.value == interval.high == 0.25


def test_a_cost_is_shown_as_a_cost_with_its_interval_the_right_way_round():
    interval = estimate(-np.array([1.0, 2.0, 3.0])).interval(0.95, sign=-1)
    assert interval.low < interval.value == 2 < interval.high


@pytest.mark.parametrize("seed_noise", [0, 0.002, 0.01, 0.1])
def test_intervals_cover_the_true_score_whichever_noise_is_larger(seed_noise):
    rng = np.random.default_rng(0)
    draws = (simulate(rng, 0.1 * rng.standard_normal(EPISODES), seed_noise) for _ in range(TRIALS))
    intervals = [estimate(values).interval(0.95) for values in draws]
    assert 0.93 <= np.mean([interval.low <= 0 <= interval.high for interval in intervals]) <= 0.97


@pytest.mark.parametrize("seed_noise", [0.0002, 0.002, 0.02])
def test_a_twin_is_accepted_at_most_once_in_200(seed_noise):
    rng = np.random.default_rng(0)
    assert np.mean([accepted(rng, seed_noise, gain=0) for _ in range(TRIALS)]) <= 1 / 200


def test_a_true_gain_over_a_steady_reference_is_accepted_nine_times_in_ten():
    rng = np.random.default_rng(0)
    assert np.mean([accepted(rng, seed_noise=0.0003, gain=0.002) for _ in range(TRIALS // 4)]) >= 0.9
