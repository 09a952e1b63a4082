"""Means whose errors cover both the draw of episodes and the draw of training seeds."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from beds.figures import Interval


@dataclass(frozen=True)
class Estimate:
    mean: float
    error: float
    freedom: float

    def interval(self, confidence: float, sign: int = 1) -> Interval:
        reach = float(stdtrit(self.freedom, (1 + confidence) / 2)) * self.error
        return Interval(value=sign * self.mean, low=sign * self.mean - reach, high=sign * self.mean + reach)

    def at_least(self, errors: float) -> float:
        return self.mean - errors * self.error


def estimate(values: np.ndarray) -> Estimate:
    """The mean of `values`, which is [seeds, episodes], or [episodes] for a rule that has no seed."""
    return paired_difference(values, np.zeros(values.shape[-1]))


def paired_difference(ours: np.ndarray, theirs: np.ndarray) -> Estimate:
    """Two rankers on the same episodes, each with seeds of its own. The degrees of freedom are Welch's."""
    ours, theirs = np.atleast_2d(ours).astype(float), np.atleast_2d(theirs).astype(float)
    by_episode = ours.mean(0) - theirs.mean(0)
    samples = [sample for sample in (by_episode, ours.mean(1), theirs.mean(1)) if len(sample) > 1]
    variances = np.array([sample.var(ddof=1) / len(sample) for sample in samples])
    spread = (variances**2 / [len(sample) - 1 for sample in samples]).sum()
    freedom = variances.sum() ** 2 / spread if spread > 0 else len(by_episode)
    return Estimate(float(by_episode.mean()), float(np.sqrt(variances.sum())), float(freedom))
