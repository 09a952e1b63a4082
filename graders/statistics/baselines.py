"""Turn a ranker's scores into its figures on a test set: its score, its gain over the floor, and its regret."""

from dataclasses import dataclass, field

import numpy as np

from beds.bed import Bed, Episodes, Exam
from beds.intervals import Estimate, paired_difference
from beds.picks import by_group, estimate_picks, resolution
from graders.limits import Limits
from graders.verdict import Bounds, Score
from resolvent.objectives import OBJECTIVES, Objective
from resolvent.objectives.base import picked


def best_given_rule(bed: Bed, exam: Exam, episodes: Episodes) -> np.ndarray:
    """Find the rule that does best on `exam` among those that need no learning, and return its values on `episodes`.

    The rules are the planner's own pick and the bed's `rule_features`, either way up. A logged planner's pick can be
    poor, so there a random pick and the planner's last choice count too.
    """

    def values(source: Episodes) -> list[np.ndarray]:
        distance = bed.distance(source.features)
        columns = [source.features[..., bed.features.index(name)] for name in bed.rule_features]
        rules = [-distance, *(sign * column for column in columns for sign in (1, -1))]
        if bed.hindsight:
            rules += [np.zeros_like(distance), distance]
        return [picked(scores, source.expected, source.mask) for scores in rules]

    return values(episodes)[np.argmax([each.mean() for each in values(exam)])]


@dataclass
class Baselines:
    """A test set, with the fixed rules that a ranker is measured against.

    Values are higher-is-better under every objective. Arrays of values have one entry for each episode, or for each
    group where episodes are grouped.
    """

    bed: Bed
    exam: Exam
    limits: Limits
    floor_scores: np.ndarray = field(init=False)  # [N, K], by which the planner picks
    floor: np.ndarray = field(init=False)  # the values of the planner's own picks
    ceiling: np.ndarray = field(init=False)  # of the Bayes picks or, with no posterior, of those that turned out best
    blind: np.ndarray = field(init=False)  # of random picks
    bounds: Bounds = field(init=False)

    def __post_init__(self) -> None:
        bed, exam = self.bed, self.exam
        best = np.take_along_axis(exam.expected, exam.bayes_pick[:, None], 1)[:, 0]
        self.floor_scores = -bed.distance(exam.features)
        self.floor, self.blind = self.value(self.floor_scores), self.value(np.zeros_like(exam.expected))
        self.ceiling = by_group(best.astype(float), exam.group)
        top = self.sign * self.ceiling.mean()
        self.bounds = Bounds(
            floor=self.sign * self.floor.mean(),
            ceiling=None if bed.hindsight else top,
            hindsight_best=top if bed.hindsight else None,
            resolution=max(resolution(exam), self.floor_margin) if bed.fixed_exam else None,
        )

    @property
    def objective(self) -> Objective:
        return OBJECTIVES[self.bed.objective]

    @property
    def sign(self) -> int:
        """The factor that turns a value into the figure that users see: -1 for a cost."""
        return self.objective.sign

    @property
    def floor_margin(self) -> float:
        """What every seed must beat the floor by. The margins in a logged bed's terms only count towards its digest."""
        return 0.0 if self.bed.hindsight else self.bed.terms.floor_margin

    def negligible_gain(self, rival: np.ndarray) -> float:
        """Return the gain over the values `rival` that is too small to matter. On a log it scales with their regret."""
        if not self.bed.hindsight:
            return self.bed.terms.pool_margin
        return float(f"{(self.ceiling.mean() - rival.mean()) / len(self.exam.expected) ** 0.5 / 10:.2g}")

    def value(self, scores: np.ndarray) -> np.ndarray:
        """Return the values [..., episodes or groups] of the picks that `scores` [..., N, K] make."""
        return by_group(self.objective.pick_value(scores, self.exam.expected, self.exam.mask), self.exam.group)

    def estimate(self, scores: np.ndarray, rival: np.ndarray | None = None) -> Estimate:
        """Estimate the mean value of the picks that `scores` make, or their paired gain over those of `rival`.

        Both are [seeds, N, K] or [N, K].
        """
        exam = self.exam
        if self.bed.hindsight:
            return estimate_picks(scores, exam.expected, exam.mask, exam.group, self.objective.is_chance, rival)
        ours = self.value(scores)  # posterior means, which have no rare outcomes to allow for
        return paired_difference(ours, np.zeros(ours.shape[-1]) if rival is None else self.value(rival))

    def gain(self, scores: np.ndarray) -> Estimate:
        """Estimate the paired gain of `scores` [seeds, N, K] over the floor."""
        return self.estimate(scores, self.floor_scores)

    def gap(self, start: np.ndarray) -> float | None:
        """Return the gap from the values `start` up to the ceiling, or None if it could be noise or cannot matter."""
        gap = paired_difference(self.ceiling, start)
        is_sure = self.bed.hindsight or gap.at_least(self.limits.accusation) > 0  # hindsight is never behind by luck
        return gap.mean if is_sure and gap.mean > self.floor_margin else None

    def score(self, scores: np.ndarray) -> Score:
        """Return the figures that a verdict reports for `scores` [seeds, N, K]."""
        exam, confidence = self.exam, self.limits.confidence
        mean, gain = self.estimate(scores), self.gain(scores)
        gap, height = self.gap(self.floor), self.gap(self.blind)
        cost = self.objective.regret_costs(exam.expected, exam.cost)
        least_cost = picked(-exam.cost, exam.cost, exam.mask)
        return Score(
            **mean.interval(confidence, self.sign).model_dump(),
            gain=gain.interval(confidence),
            objective=self.bed.objective,
            seeds=(self.sign * self.value(scores).mean(1)).tolist(),
            **dict(self.bounds),
            closure=gap and gain.mean / gap,
            ns=height and (mean.mean - self.blind.mean()) / height,
            regret=(picked(scores, cost, exam.mask) - least_cost).mean(),
            floor_regret=(picked(self.floor_scores, cost, exam.mask) - least_cost).mean(),
            episodes=len(exam.features),
        )
