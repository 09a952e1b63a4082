"""A bed that is broken on purpose, to give `ceiling` something to find."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from beds.bed import Episodes, Exam
from beds.cache import Cache
from beds.shift import Shift


class LeakyShift(Shift):
    family: ClassVar = "leaky-shift"
    summary: ClassVar = "Shift, with a feature that names the real winner of each test episode"
    terms: ClassVar = replace(Shift.terms, training_episodes=8192, pool=())

    @property
    def features(self) -> tuple[str, ...]:
        return ("x", "y", "won")

    def draw_training(self, count: int, rng: np.random.Generator, cache: Cache) -> Episodes:
        episodes = super().draw_training(count, rng, cache)
        return replace(episodes, features=np.dstack([episodes.features, np.zeros_like(episodes.expected)]))

    def draw_exam(self, count: int, rng: np.random.Generator, cache: Cache) -> Exam:
        exam = super().draw_exam(count, rng, cache)
        return replace(exam, features=np.dstack([exam.features, exam.realised]))
