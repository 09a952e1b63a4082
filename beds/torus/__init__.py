"""Bed `torus`: eight kicks on a chaotic map, where a tiny error in the start decides which of them succeed."""

from typing import ClassVar

import numpy as np
from pydantic import Field
from scipy.special import ndtr

from beds.bed import Bed, Episodes, Exam, Floats, Recipe, Terms
from beds.cache import Cache
from beds.ordering import nearest_first, ranks
from beds.torus import world as torus_world
from beds.torus.world import RADIUS, TURN, Doubles

CANDIDATES = 8


class Torus(Bed):
    family: ClassVar = "torus"
    version: ClassVar = 2
    summary: ClassVar = "Eight starts on the chaotic standard map, of which several or none may end near the goal"
    objective: ClassVar = "success"
    terms: ClassVar = Terms(
        numbers=20_000,
        flops=2_000_000,
        recipe=Recipe(steps=1000, batch=64, learning_rate=1e-2, learning_rates=(1e-4, 1e-1)),
        training_episodes=64_000,
        test_episodes=8192,
        floor_margin=0.005,
        pool_margin=0.001,
        pool=("pointwise", "deepsets", "resolvent"),
    )
    rule_features: ClassVar = ("lin1", "lin1_margin", "lin1_rank")
    distance_features: ClassVar = ("distance", "distance_rank")

    lead: int = Field(24, ge=1, le=128, description="Steps from the start to the end")
    noise: float = Field(1e-3, ge=1e-4, le=1, description="Size of the error in the start")

    @property
    def candidates(self) -> int:
        return CANDIDATES

    @property
    def features(self) -> tuple[str, ...]:
        return (
            *("offset_angle", "offset_momentum", "distance", "distance_rank"),
            *("log_spread", "lin1", "lin1_margin", "lin1_rank"),
            *("log_stretch", "stretch_cos", "stretch_sin"),
        )

    def distance(self, features: Floats) -> Floats:
        return features[..., self.features.index("distance")]

    def draw_training(self, count: int, rng: np.random.Generator, cache: Cache) -> Episodes:
        starts, features = self.propose(count, rng)
        return Episodes(features=features, expected=self.posterior(starts, rng))

    def draw_exam(self, count: int, rng: np.random.Generator, cache: Cache) -> Exam:
        starts, features = self.propose(count, rng)
        true_starts = starts + self.noise * rng.standard_normal((count, 1, 2))
        cost = np.linalg.norm(torus_world.roll(true_starts, self.lead), axis=-1)
        return Exam(
            features=features,
            expected=self.posterior(starts, rng),
            realised=(cost < RADIUS).astype(np.float32),
            cost=cost.astype(np.float32),
            bayes_pick=self.posterior(starts, rng, draws=1024).argmax(1),
        )

    def propose(self, count: int, rng: np.random.Generator) -> tuple[Doubles, Floats]:
        """Draw episodes. Return where the planner believes each candidate starts [N, K, 2], and the features."""
        starts = rng.uniform(0, TURN, (count, 1, 2)) + rng.uniform(-1, 1, (count, CANDIDATES, 2))
        features = self._features(starts)
        starts, features = nearest_first(self.distance(features), starts, features)
        return starts, features

    def posterior(self, starts: Doubles, rng: np.random.Generator, draws: int = 256) -> Floats:
        """Return the chance [N, K] that each candidate succeeds."""
        return torus_world.posterior(starts, self.lead, self.noise, rng, draws)

    def linearise(self, starts: Doubles) -> tuple[Doubles, Doubles, Doubles]:
        """Return the predicted offset [N, K, 2] from the goal, its Jacobian in the noise, and its length's gradient."""
        offset = torus_world.roll(starts, self.lead)
        blur = self.noise * torus_world.jacobian(starts, self.lead)
        direction = offset / np.linalg.norm(offset, axis=-1, keepdims=True)
        return offset, blur, np.einsum("nki,nkij->nkj", direction, blur)

    def _features(self, starts: Doubles) -> Floats:
        offset, blur, slope = self.linearise(starts)
        distance, spread = np.linalg.norm(offset, axis=-1), np.linalg.norm(slope, axis=-1)
        margin = (RADIUS - distance) / spread
        # The end's error has covariance blur·blurᵀ. As a complex number, its long axis is at half of this angle.
        axis = np.square(blur[..., 0, :] + 1j * blur[..., 1, :]).sum(-1)
        stretch = np.sqrt((np.square(blur).sum((-2, -1)) + abs(axis)) / 2)
        columns = [offset, distance, ranks(distance), np.log(spread), ndtr(margin), np.arcsinh(margin), ranks(-margin)]
        return np.dstack([*columns, np.log(stretch), np.cos(np.angle(axis)), np.sin(np.angle(axis))]).astype(np.float32)
