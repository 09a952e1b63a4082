"""A bed of logged episodes, which reads them from its file when they are needed."""

from collections.abc import Callable
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np

from beds.bed import Bed, Episodes, Exam, Floats
from beds.cache import Cache
from beds.logs.bed_file import Card, feature_names, read_side
from beds.logs.labels import BASE

__all__ = ["Card", "logged_bed"]


def logged_bed(card: Card, locate: Callable[[Cache], Path]) -> Bed:
    """Return the bed that `card` describes. `locate` finds its file, and is called only when episodes are needed.

    Drawing episodes raises `SetupError` if the file is damaged, and `LookupError` if the bed has been replaced.
    """
    names = feature_names(card.features, card.has_endpoints, card.feature_names)

    def read(side: Literal["training", "exam"], count: int, cache: Cache) -> dict[str, np.ndarray]:
        arrays = read_side(locate(cache), card, side)
        return {name: array[:count] for name, array in arrays.items() if card.padded or name != "mask"}

    class Logged(Bed):
        family: ClassVar = card.name
        version: ClassVar = int(card.content[:15], 16)
        summary: ClassVar = (
            f"A planner's logged episodes: {card.terms.training_episodes:,} to train on, "
            f"and {card.terms.test_episodes:,} held out"
        )
        objective: ClassVar = card.objective
        terms: ClassVar = card.terms
        padded: ClassVar = card.padded
        fixed_exam: ClassVar = True
        hindsight: ClassVar = True
        private: ClassVar = not card.public_training
        distance_features: ClassVar = BASE

        @property
        def candidates(self) -> int:
            return card.candidates

        @property
        def features(self) -> tuple[str, ...]:
            return names

        def distance(self, features: Floats) -> Floats:
            return features[..., -len(BASE)]

        def training_set(self, cache: Cache) -> Episodes:
            return Episodes(**read("training", card.terms.training_episodes, cache))

        def draw_training(self, count: int, rng: np.random.Generator, cache: Cache) -> Episodes:
            return Episodes(**read("training", count, cache))

        def draw_exam(self, count: int, rng: np.random.Generator, cache: Cache) -> Exam:
            arrays = read("exam", count, cache)
            return Exam(realised=arrays["expected"], **arrays)

    return Logged()
