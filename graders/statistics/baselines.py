"""From a ranker's scores to the value of its picks, between the floor and the ceiling."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from beds.bed import Bed, Episodes, Exam
from beds.intervals import estimate, paired_difference
from beds.picks import by_group, picked, resolution
from graders.limits import Limits
from graders.verdict import Bounds, Score
from resolvent.objectives import OBJECTIVES, Objective


def best_given_rule(bed: Bed, exam: Exam, episodes: Episodes) -> np.ndarray:
    """On `episodes`, the value of the best on `exam` of distance and the ready-made rules among the features."""

    def values(source: Episodes) -> list[np.ndarray]:
        columns = [source.features[..., bed.features.index(name)] for name in bed.rule_features]
        rules = [picked(sign * column, source.expected, source.mask) for column in columns for sign in (1, -1)]
        return [picked(-bed.distance(source.features), source.expected, source.mask), *rules]

    return values(episodes)[np.argmax([each.mean() for each in values(exam)])]


@dataclass(frozen=True)
class Baselines:
    """An exam's fixed points, for each episode or group of them. Higher is better here, whatever the objective."""

    bed: Bed
    exam: Exam
    limits: Limits

    @property
    def objective(self) -> Objective:
        return OBJECTIVES[self.bed.objective]

    @property
    def sign(self) -> int:
        """Users see a cost as a cost."""
        return self.objective.sign

    @cached_property
    def floor_scores(self) -> np.ndarray:
        return -self.bed.distance(self.exam.features)

    @cached_property
    def floor(self) -> np.ndarray:
        return self.value(self.floor_scores)

    @cached_property
    def ceiling(self) -> np.ndarray:
        """On a bed with no posterior, the hindsight best."""
        best = np.take_along_axis(self.exam.expected, self.exam.bayes_pick[:, None], 1)[:, 0]
        return by_group(best.astype(float), self.exam.group)

    @cached_property
    def bounds(self) -> Bounds:
        top, bed = self.sign * self.ceiling.mean(), self.bed
        return Bounds(
            floor=self.sign * self.floor.mean(),
            ceiling=None if bed.hindsight else top,
            hindsight_best=top if bed.hindsight else None,
            resolution=max(resolution(self.exam), bed.terms.floor_margin) if bed.fixed_exam else None,
        )

    @cached_property
    def blind(self) -> np.ndarray:
        return self.value(np.zeros_like(self.exam.expected))

    def value(self, scores: np.ndarray) -> np.ndarray:
        return by_group(self.objective.pick_value(scores, self.exam.expected, self.exam.mask), self.exam.group)

    def gap(self, start: np.ndarray) -> float | None:
        """From `start` up to the ceiling, unless that is too small to tell from noise or to matter."""
        gap = paired_difference(self.ceiling, start)
        return gap.mean if gap.at_least(self.limits.accusation) > 0 and gap.mean > self.bed.terms.floor_margin else None

    def score(self, scores: np.ndarray) -> Score:
        """The summary of `scores` [seeds, N, K]."""
        values, exam = self.value(scores), self.exam
        mean, gap, height = estimate(values), self.gap(self.floor), self.gap(self.blind)
        least_cost = picked(-exam.cost, exam.cost, exam.mask)
        cost = self.objective.regret_costs(exam.expected, exam.cost)
        return Score(
            **mean.interval(self.limits.confidence, self.sign).model_dump(),
            objective=self.bed.objective,
            seeds=(self.sign * values.mean(1)).tolist(),
            **dict(self.bounds),
            closure=gap and (mean.mean - self.floor.mean()) / gap,
            ns=height and (mean.mean - self.blind.mean()) / height,
            regret=(picked(scores, cost, exam.mask) - least_cost).mean(),
            floor_regret=(picked(self.floor_scores, cost, exam.mask) - least_cost).mean(),
            episodes=len(exam.features),
        )
