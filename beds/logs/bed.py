"""A bed of logged episodes. It is one safetensors file, whose metadata holds its card."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict
from safetensors import safe_open

from beds.bed import Bed, Episodes, Exam, Floats, Terms
from beds.cache import Cache

BASE = ("base_score", "base_rank")


class Card(BaseModel):
    """All but the episodes. The terms are fixed when the bed is added, so its scores compare across releases."""

    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    name: str
    content: str  # digest of the episodes
    objective: Literal["cost", "success"]
    candidates: int
    features: int
    has_endpoints: bool
    padded: bool
    terms: Terms

    @property
    def digest(self) -> str:
        """Of the whole file."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()


def feature_names(count: int, has_endpoints: bool) -> tuple[str, ...]:
    kinds = ("offset", "goal") if has_endpoints else ("feature",)
    return (*(f"{kind}_{at}" for kind in kinds for at in range((count - len(BASE)) // len(kinds))), *BASE)


def logged_bed(card: Card, locate: Callable[[Cache], Path]) -> Bed:
    """`locate` finds its file, and is called only when episodes are needed."""
    names = feature_names(card.features, card.has_endpoints)

    def read(part: str, count: int, cache: Cache) -> dict[str, np.ndarray]:
        with safe_open(locate(cache), "numpy") as stored:
            if Card.model_validate_json(stored.metadata()["card"]).content != card.content:
                raise LookupError(f"The bed {card.name} has just been replaced.")
            keys = [key for key in stored.keys() if key.startswith(f"{part}.")]  # noqa: SIM118
            found = {key.partition(".")[2]: stored.get_tensor(key)[:count] for key in keys}
        return {name: array for name, array in found.items() if card.padded or name != "mask"}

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
