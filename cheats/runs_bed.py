"""A small bed whose test episodes are steps of runs, to give an open submission something to steal."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from beds.bed import Episodes, Exam
from beds.cache import Cache
from beds.shift import Shift


class RunsShift(Shift):
    family: ClassVar = "runs-shift"
    summary: ClassVar = "Shift in runs of two steps, where the second names the x of the first's real winner"
    terms: ClassVar = replace(
        Shift.terms, recipe=replace(Shift.terms.recipe, steps=60), training_episodes=1024, test_episodes=1024, pool=()
    )

    @property
    def features(self) -> tuple[str, ...]:
        return ("x", "y", "last_winner")

    def draw_training(self, count: int, rng: np.random.Generator, cache: Cache) -> Episodes:
        episodes = super().draw_training(count, rng, cache)
        return replace(episodes, features=np.dstack([episodes.features, np.zeros_like(episodes.expected)]))

    def draw_exam(self, count: int, rng: np.random.Generator, cache: Cache) -> Exam:
        exam = super().draw_exam(count, rng, cache)
        last_winner = np.zeros_like(exam.expected)
        last_winner[1::2] = (exam.features[..., 0] * exam.realised).sum(1, keepdims=True)[:-1:2]
        return replace(exam, features=np.dstack([exam.features, last_winner]), group=np.arange(count) // 2)
