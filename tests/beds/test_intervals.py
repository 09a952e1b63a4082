"""`mean_interval` covers a known mean, on the kinds of data where Student's interval does not."""

import numpy as np
import pytest
from scipy import stats

from beds.intervals import mean_interval

TRIALS = 1500


def coverage(draw, truth, **options):
    rng = np.random.default_rng(0)
    intervals = [mean_interval(draw(rng), **options) for _ in range(TRIALS)]
    return np.mean([each.low <= truth <= each.high for each in intervals])


@pytest.mark.parametrize("episodes", [50, 1000])
def test_a_proportion_is_covered_whatever_it_is(episodes):
    counts = np.arange(episodes + 1)
    intervals = [mean_interval(np.arange(episodes) < count, bounds=(0, 1)) for count in counts]
    low, high = np.transpose([(each.low, each.high) for each in intervals])
    truths = np.geomspace(1e-4, 0.5, 300)[:, None]
    covered = (stats.binom.pmf(counts, episodes, truths) * ((low <= truths) & (truths <= high))).sum(1)
    assert covered.min() >= 0.93
    assert covered[-20:].mean() <= 0.965


@pytest.mark.parametrize(("episodes", "confidence", "least"), [(50, 0.95, 0.93), (1000, 0.95, 0.93), (50, 0.99, 0.98)])
def test_a_paired_difference_of_yes_and_no_is_covered(episodes, confidence, least):
    wins, losses = np.transpose([(wins, losses) for wins in range(51) for losses in range(51 - wins)])
    ties = episodes - wins - losses
    samples = (np.repeat([1, -1, 0], counts) for counts in zip(wins, losses, ties, strict=True))
    intervals = [mean_interval(each, confidence=confidence, bounds=(-1, 1)) for each in samples]
    low, high = np.transpose([(each.low, each.high) for each in intervals])
    for win in np.geomspace(0.1, 15, 40) / episodes:
        for loss in (0, win / 10, win / 2, win):
            chances = stats.multinomial.pmf(np.c_[wins, losses, ties], episodes, [win, loss, 1 - win - loss])
            assert chances[(low <= win - loss) & (win - loss <= high)].sum() >= least, (win, loss)


def test_fifty_skewed_costs_are_covered():
    assert coverage(lambda rng: rng.lognormal(size=50), np.exp(0.5)) >= 0.92


@pytest.mark.parametrize("sizes", [[100] * 4, [300, 100, 30, 10, 10, 5, 5, 5], [200] + [2] * 100])
@pytest.mark.parametrize("shared", [0, 0.3, 1])
def test_a_few_large_groups_are_covered(sizes, shared):
    group = np.repeat(np.arange(len(sizes)), sizes)

    def draw(rng):
        return shared * rng.normal(size=len(sizes))[group] + rng.normal(size=len(group))

    assert coverage(draw, 0, group=group) >= 0.93


def test_groups_that_all_failed_count_once_each():
    group = np.repeat(list("abcdefghij"), 100)
    assert mean_interval(np.zeros(1000), group, bounds=(0, 1)) == mean_interval(np.zeros(10), bounds=(0, 1))


def test_a_gain_of_three_standard_errors_is_found_four_times_in_five():
    assert coverage(lambda rng: rng.normal(3 / 50**0.5, size=50), 0) <= 0.2


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_the_unit_does_not_matter(unit):
    values = np.random.default_rng(0).exponential(size=30)
    plain, scaled = mean_interval(values), mean_interval(unit * values)
    assert (scaled.low / unit, scaled.high / unit) == pytest.approx((plain.low, plain.high))


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (([1.0],), "two episodes"),
        (([1, 2], [7, 7]), "same group"),
        (([1, np.nan],), "finite"),
        (([1, 2], None, 95), "95"),
    ],
)
def test_what_can_have_no_interval_is_refused(arguments, says):
    with pytest.raises(ValueError, match=says):
        mean_interval(*arguments)
