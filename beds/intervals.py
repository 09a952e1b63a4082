"""Confidence intervals for means. Every interval that daedalus reports is computed here.

The base is Student's interval. It is widened for episodes that depend on one another, for training seeds that
disagree, for skew, and for yes/no outcomes that were seldom or never seen.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

from beds.figures import Interval

Range = tuple[float, float]

UNBOUNDED: Range = (-math.inf, math.inf)


@dataclass(frozen=True)
class Estimate:
    """A mean, with what is known of its sampling distribution."""

    mean: float
    error: float  # the standard error
    freedom: float  # the degrees of freedom behind `error`
    skew: float = 0.0  # the skewness of the mean, from -1 to 1
    bounds: Range = UNBOUNDED  # the least and the most that one value can be
    count: float = math.inf  # how many independent values the sample is worth

    def interval(self, confidence: float = 0.95, sign: int = 1) -> Interval:
        """Return the two-sided interval for `sign` times the mean."""
        centre, error, skew = self._with_unseen_extremes(confidence)
        t = float(stdtrit(self.freedom, (1 + confidence) / 2))
        # The first Cornish-Fisher term of the t statistic. It only lengthens the long side, as `skew` is noisy.
        stretch = skew * (2 * t * t + 1) / 6
        low, high = centre - (t - min(stretch, 0)) * error, centre + (t + max(stretch, 0)) * error
        low, high = min(max(low, self.bounds[0]), self.mean), max(min(high, self.bounds[1]), self.mean)
        low, high = sorted((sign * low, sign * high))
        return Interval(value=sign * self.mean, low=low, high=high)

    def at_least(self, errors: float) -> float:
        """Return the mean less that many standard errors."""
        return self.mean - errors * self.error

    def _with_unseen_extremes(self, confidence: float) -> tuple[float, float, float]:
        """Return the mean, error and skew after adding a little more than one imagined value at each bound.

        Agresti and Coull do so for a proportion, and Bonett and Price for a paired difference of proportions.
        """
        if not math.isfinite(self.bounds[1] - self.bounds[0]):
            return self.mean, self.error, self.skew
        weight = float(ndtri((1 + confidence) / 2)) ** 2 / 3
        total = self.count + 2 * weight
        centre = (self.count * self.mean + weight * sum(self.bounds)) / total
        seen, unseen = self.error * self.count / total, (np.array(self.bounds) - centre) / total
        error = math.sqrt(seen**2 + weight * (unseen**2).sum())
        return centre, error, float(self.skew * (seen / error) ** 3 + weight * ((unseen / error) ** 3).sum())


def mean_interval(
    values: ArrayLike, group: ArrayLike | None = None, confidence: float = 0.95, bounds: Range | None = None
) -> Interval:
    """Return the mean of `values` [N], with its two-sided interval.

    Args:
        values: One number for each episode. For a paired gain, pass the differences.
        group: A label [N] for each episode. Episodes with the same label may depend on one another.
        confidence: The interval's level. To keep 95% over several comparisons, pass `1 - 0.05 / comparisons`.
        bounds: The least and the most that one value can be. Pass (0, 1) for yes/no outcomes and (-1, 1) for their
            paired differences: the interval then allows for outcomes that were never seen. If one end is infinite,
            the other only clips the interval.

    Raises:
        ValueError: If a value is not finite, there are fewer than two groups, or `confidence` is not between 0 and 1.
    """
    values = np.asarray(values, float)
    if values.ndim != 1 or not np.isfinite(values).all():
        raise ValueError("An interval needs one finite value for each episode.")
    if len(values if group is None else np.unique(np.asarray(group))) < 2:
        raise ValueError("An interval needs at least two episodes that are not in the same group.")
    if not 0 < confidence < 1:
        raise ValueError(f"The confidence is {confidence}, and must be between 0 and 1.")
    return estimate(values, group, bounds).interval(confidence)


def estimate(values: np.ndarray, group: ArrayLike | None = None, bounds: Range | None = None) -> Estimate:
    """Estimate the mean of `values`, which is [seeds, episodes], or [episodes] where nothing was trained.

    `group` and `bounds` are as in `mean_interval`.
    """
    return paired_difference(values, np.zeros(values.shape[-1]), group, bounds)


def paired_difference(
    ours: np.ndarray, theirs: np.ndarray, group: ArrayLike | None = None, bounds: Range | None = None
) -> Estimate:
    """Estimate the mean of `ours` minus `theirs`: two rankers' values on the same episodes, each with its own seeds.

    Each is [seeds, episodes] or [episodes]. `group` is as in `mean_interval`, and `bounds` are those of a difference.
    The variances between episodes and between each side's seeds add up, with Welch's degrees of freedom.
    """
    ours, theirs = np.atleast_2d(ours).astype(float), np.atleast_2d(theirs).astype(float)
    episodes = _sample_mean(ours.mean(0) - theirs.mean(0), group)
    parts = [episodes, *(_sample_mean(side.mean(1), None) for side in (ours, theirs) if len(side) > 1)]
    error = math.hypot(*(part.error for part in parts))
    freedom, skew = episodes.freedom, 0.0
    if error > 0:
        freedom = 1 / sum((part.error / error) ** 4 / part.freedom for part in parts)
        skew = episodes.skew * (episodes.error / error) ** 3
    return Estimate(episodes.mean, error, freedom, skew, bounds or UNBOUNDED, episodes.count)


def _sample_mean(values: np.ndarray, group: ArrayLike | None) -> Estimate:
    """Estimate the mean of `values` [N] by the jackknife, leaving out one group at a time."""
    mean, episodes = float(values.mean()), len(values)
    residuals = values - mean
    if group is None:
        sizes, sums = np.ones(episodes), residuals
    else:
        index = np.unique(np.asarray(group), return_inverse=True)[1]
        sizes, sums = np.bincount(index).astype(float), np.bincount(index, residuals)
    groups = len(sizes)
    if groups < 2 or not sums.any():  # nothing shows how alike a group's episodes are, so each group counts once
        return Estimate(mean, 0.0, max(groups - 1, 1), count=groups)
    shifts = sums / (episodes - sizes)
    length = float(np.linalg.norm(shifts))
    error = length * math.sqrt((groups - 1) / groups)

    # A few large groups among small ones hold most of the variance, and so leave fewer degrees of freedom.
    count = float(np.clip(residuals.var(ddof=1) / error**2, groups, episodes))
    pairs = sizes * (sizes - 1)
    correlation = min(1.0, (episodes / count - 1) * episodes / max(pairs.sum(), 1))
    variances = sizes + correlation * pairs
    freedom = max(float(variances.sum() ** 2 / (variances**2).sum()) - 1, 1)

    skew = float(((shifts / length) ** 3).sum())
    by_chance = math.sqrt(6) / (groups + 3)  # about the standard deviation of `skew` for normal values
    return Estimate(mean, error, freedom, math.copysign(max(abs(skew) - by_chance, 0), skew), count=count)
