"""Beds `dial` and `dial-cost`: 63 plans through a learned world model, from a start that is partly misjudged."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from beds.bed import Bed, Episodes, Exam, Floats, Recipe, Terms
from beds.cache import Cache
from beds.dial import own_errors, shared_error
from beds.dial import world as dial_world
from beds.dial.world import ACTION, STATE, STEPS
from beds.ordering import nearest_first, ranks
from resolvent.objectives import ObjectiveName

CANDIDATES = 63
PUBLISHED_SIGMAS = {1: 0.368148, 3: 1.143350, 10: 3.976951}  # by q
RADIUS_EPISODES = 4096


@dataclass(frozen=True)
class Problems:
    """A batch of planning problems: the start as the planner believes it to be, its K plans, and the goal."""

    start: Floats  # [N, 8]
    plans: Floats  # [N, K, 5, 4]
    goal: Floats  # [N, 8]

    @classmethod
    def draw(cls, count: int, rng: np.random.Generator) -> Self:
        start = rng.standard_normal((count, STATE), np.float32)
        plans = rng.standard_normal((count, CANDIDATES, STEPS, ACTION), np.float32)
        return cls(start, plans, dial_world.roll(start, rng.standard_normal((count, STEPS, ACTION), np.float32)))


class Dial(Bed):
    family: ClassVar = "dial"
    version: ClassVar = 2
    summary: ClassVar = "63 plans through a learned 8-dimensional world model, from one misjudged start"
    objective: ClassVar[ObjectiveName] = "hit"
    terms: ClassVar = Terms(
        numbers=70_000,
        flops=16_000_000,
        recipe=Recipe(steps=1000, batch=24, learning_rate=1e-2, learning_rates=(1e-4, 1e-1)),
        training_episodes=12_000,
        test_episodes=2048,
        floor_margin=0.001,
        pool_margin=0.0002,
        pool=("deepsets", "vote"),
    )
    rule_features: ClassVar = ("lin1_rank",)
    distance_features: ClassVar = ("distance", "distance_rank")
    predictor_steps: ClassVar[int] = 2000

    share: float = Field(1.0, ge=0, le=1, description="Fraction of the start error's variance that candidates share")
    q: float = Field(3.0, ge=0.01, le=100, description="The start error's effect on the ends, over the actions'")

    @property
    def candidates(self) -> int:
        return CANDIDATES

    @property
    def features(self) -> tuple[str, ...]:
        direction, offset, gradient = (
            [f"{name}_{axis}" for axis in range(STATE)] for name in ("direction", "offset", "gradient")
        )
        return (*direction, "distance", "log_spread", "distance_rank", "lin1_rank", *offset, *gradient)

    @property
    def sigma(self) -> float:
        """The size of the start error. σ/q changes slowly, and is interpolated between its published values."""
        ratios = [sigma / q for q, sigma in PUBLISHED_SIGMAS.items()]
        return self.q * float(np.interp(math.log(self.q), np.log(list(PUBLISHED_SIGMAS)), ratios))

    def distance(self, features: Floats) -> Floats:
        return features[..., self.features.index("distance")]

    def training_set(self, cache: Cache) -> Episodes:
        """Return the fixed training episodes. `dial` and `dial-cost` share one cached file, which holds both labels."""
        count = self.terms.training_episodes
        key = (count, self.settings, self.predictor_steps, self._code)
        arrays = cache.arrays("dial training set", key, lambda: self._labelled(count, np.random.default_rng(0), cache))
        return self._episodes(**arrays)

    def draw_training(self, count: int, rng: np.random.Generator, cache: Cache) -> Episodes:
        return self._episodes(**self._labelled(count, rng, cache))

    def draw_exam(self, count: int, rng: np.random.Generator, cache: Cache) -> Exam:
        problems, features = self.propose(count, rng, cache)
        cost = self.realised_cost(problems, rng)
        bayes_pick = self.posterior(problems, rng).argmax(1)
        return Exam(
            features=features,
            expected=self.posterior(problems, rng),
            realised=self._value((cost == cost.min(1, keepdims=True)).astype(np.float32), cost),
            cost=cost,
            bayes_pick=bayes_pick,
        )

    def posterior(self, problems: Problems, rng: np.random.Generator) -> Floats:
        """Return each candidate's expected value [N, K] under the true dynamics."""
        if self.objective == "hit" and self.share < 1:
            return self._under_own_errors(problems, rng)
        return self._value(*self._under_one_error(problems, rng))

    def _under_one_error(self, problems: Problems, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Return the chances of winning at `share` 1, and the mean distances, which are the same at any `share`."""
        return shared_error.posterior(problems.start, problems.plans, problems.goal, self.sigma, rng)

    def _under_own_errors(self, problems: Problems, rng: np.random.Generator) -> Floats:
        shared_sigma, own_sigma = self.sigma * self.share**0.5, self.sigma * (1 - self.share) ** 0.5
        return own_errors.chances(problems.start, problems.plans, problems.goal, shared_sigma, own_sigma, rng)

    @property
    def _code(self) -> str:
        return self.cache_key[1]

    def propose(self, count: int, rng: np.random.Generator, cache: Cache) -> tuple[Problems, Floats]:
        """Draw `count` problems, and return them with their features [N, K, F], nearest candidate first."""
        problems = Problems.draw(count, rng)
        features = self._features(problems, cache)
        plans, features = nearest_first(self.distance(features), problems.plans, features)
        return replace(problems, plans=plans), features

    def _labelled(self, count: int, rng: np.random.Generator, cache: Cache) -> dict[str, Floats]:
        problems, features = self.propose(count, rng, cache)
        chances, distances = self._under_one_error(problems, rng)
        if self.share < 1:
            chances = self._under_own_errors(problems, rng)
        return {"features": features, "chances": chances, "distances": distances}

    def _episodes(self, features: Floats, chances: Floats, distances: Floats) -> Episodes:
        return Episodes(features=features, expected=self._value(chances, distances))

    def _value(self, chances: Floats, distances: Floats) -> Floats:
        return chances if self.objective == "hit" else -distances

    def realised_cost(self, problems: Problems, rng: np.random.Generator) -> Floats:
        """Draw one true start for each problem, and return each plan's final distance [N, K] from the goal."""
        normals = rng.standard_normal((len(problems.start), 1 + CANDIDATES, STATE), np.float32)
        starts = problems.start[:, None] - dial_world.start_errors(normals, self.sigma, self.share)
        return np.linalg.norm(dial_world.roll(starts, problems.plans) - problems.goal[:, None], axis=-1)

    def _features(self, problems: Problems, cache: Cache) -> Floats:
        from beds.dial.predictor import predict  # imports torch, which finding a bed by its name does not need

        offset, gradient = predict(self._predictor(cache), problems.start, problems.plans, problems.goal)
        gradient *= self.sigma
        distance, spread = np.linalg.norm(offset, axis=-1), np.linalg.norm(gradient, axis=-1)
        direction = (offset - offset.mean(-1, keepdims=True)) / np.sqrt(offset.var(-1, keepdims=True) + 1e-5)
        lin1_rank = ranks((distance - self._radius(cache)) / spread)  # Φ is increasing, and would round to ties
        return np.dstack([direction, distance, np.log(spread), ranks(distance), lin1_rank, offset, gradient])

    def _predictor(self, cache: Cache) -> dict[str, Floats]:
        """Return the world model's weights. One model serves every setting and both objectives."""
        from beds.dial.predictor import fit

        key = (self.predictor_steps, self._code)
        return cache.arrays("dial predictor", key, lambda: fit(self.predictor_steps))

    def _radius(self, cache: Cache) -> float:
        """Return the radius that the rule LIN1 counts as success: the median of the best candidate's real distance."""

        def measure() -> dict[str, np.ndarray]:
            rng = np.random.default_rng(0)
            best = self.realised_cost(Problems.draw(RADIUS_EPISODES, rng), rng).min(1)
            return {"radius": np.median(best, keepdims=True)}

        return cache.arrays("dial radius", (self.settings, self._code), measure)["radius"].item()


class DialCost(Dial):
    family: ClassVar = "dial-cost"
    summary: ClassVar = "The episodes of dial, judged on the expected distance of the pick, which a planner pays"
    objective: ClassVar = "cost"
