"""Turns the outcomes of played episodes into a verdict's figures."""

from dataclasses import dataclass

import numpy as np

from beds.closed_loop import ClosedLoopBed
from beds.intervals import Estimate, estimate, paired_difference
from graders.limits import Limits
from graders.verdict import Bounds, Score
from resolvent.objectives import OBJECTIVES


@dataclass(frozen=True)
class ClosedLoopBaselines:
    """What a ranker's episodes are measured against. Values are higher-is-better.

    Each training seed plays its own share of the episodes, so a ranker's values are [seeds, share]. The plain planner
    and every reference play the same episodes, in the same layout.
    """

    bed: ClosedLoopBed
    limits: Limits
    floor: np.ndarray  # [seeds, share]: the plain planner's
    ceiling: np.ndarray  # the true simulator's, on other episodes. It is no bound: a ranker may pass it.
    blind: np.ndarray  # a random ranker's, on those other episodes

    @property
    def sign(self) -> int:
        return OBJECTIVES[self.bed.objective].sign

    @property
    def bounds(self) -> Bounds:
        return Bounds(floor=self.sign * self.floor.mean(), ceiling=None, true_simulator=self.sign * self.ceiling.mean())

    def negligible_gain(self, rival: np.ndarray) -> float:
        return self.bed.terms.pool_margin

    def gain(self, values: np.ndarray) -> Estimate:
        """Estimate the paired gain of `values` over the plain planner, which has no training seeds to disagree."""
        return paired_difference(values, self.floor.mean(0), bounds=(-1, 1) if self._is_chance else None)

    def gap(self, start: np.ndarray) -> float | None:
        """Return the gap from the values `start` up to the top, or None if it could be noise."""
        top, bottom = estimate(self.ceiling), estimate(start.ravel())
        gap = top.mean - bottom.mean
        return gap if gap > self.limits.accusation * np.hypot(top.error, bottom.error) else None

    def score(self, values: np.ndarray, offline: Score) -> Score:
        """Return a verdict's figures for `values`. `offline` is the same ranker's score on the held-out decisions."""
        mean, gain = estimate(values, bounds=(0, 1) if self._is_chance else None), self.gain(values)
        gap, height = self.gap(self.floor), self.gap(self.blind)
        return Score(
            **mean.interval(self.limits.confidence, self.sign).model_dump(),
            **dict(self.bounds),
            gain=gain.interval(self.limits.confidence),
            offline_gain=offline.gain,
            objective=self.bed.objective,
            seeds=(self.sign * values.mean(1)).tolist(),
            closure=gap and gain.mean / gap,
            ns=height and (mean.mean - self.blind.mean()) / height,
            regret=None,
            floor_regret=offline.floor_regret,
            episodes=values.size,
        )

    @property
    def _is_chance(self) -> bool:
        return OBJECTIVES[self.bed.objective].is_chance
