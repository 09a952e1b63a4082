"""Bed `shift`: K predictions in the plane, all moved by the same unknown error in the start."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from beds.bed import Bed, Episodes, Exam, Floats, Recipe, Terms
from beds.cache import Cache
from beds.kernels import compiled
from beds.sampling import across_threads, sobol_normals

OUTCOME_NOISE = 0.02
BLOCKS = 8


class Shift(Bed):
    family: ClassVar = "shift"
    version: ClassVar = 2
    summary: ClassVar = "Four predicted endpoints in the plane, all moved by one unknown shift"
    objective: ClassVar = "hit"
    terms: ClassVar = Terms(
        numbers=20_000,
        flops=2_000_000,
        recipe=Recipe(steps=400, batch=128, learning_rate=1.5e-2, learning_rates=(1e-4, 1e-1), emphasis=6),
        training_episodes=51_200,
        test_episodes=8192,
        floor_margin=0.002,
        pool_margin=0.0005,
        pool=("deepsets", "one-hop", "resolvent", "set-transformer"),
    )

    sigma: float = Field(1.5, ge=0, le=1000, description="Size of the error in the start")
    share: float = Field(1.0, ge=0, le=1, description="Fraction of that error's variance that candidates share")
    k: int = Field(4, ge=2, le=16, description="Number of candidates")

    @property
    def candidates(self) -> int:
        return self.k

    @property
    def features(self) -> tuple[str, ...]:
        return ("x", "y")

    def distance(self, features: Floats) -> Floats:
        return np.hypot(features[..., 0], features[..., 1])

    def draw_training(self, count: int, rng: np.random.Generator, cache: Cache) -> Episodes:
        predicted = self.predictions(count, rng)
        return Episodes(features=predicted, expected=self.posterior(predicted, rng))

    def draw_exam(self, count: int, rng: np.random.Generator, cache: Cache) -> Exam:
        predicted = self.predictions(count, rng)
        error = self.error(rng.standard_normal((count, 1 + self.k, 2), np.float32))
        cost = self.distance(predicted - error)
        return Exam(
            features=predicted,
            expected=self.posterior(predicted, rng),
            realised=(cost == cost.min(1, keepdims=True)).astype(np.float32),
            cost=cost,
            bayes_pick=self.posterior(predicted, rng).argmax(1),
        )

    def posterior(self, predicted: Floats, rng: np.random.Generator, draws: int = 2048) -> Floats:
        """Return the chance [N, K] that each candidate ends nearest the goal."""
        normals = sobol_normals(BLOCKS, draws, 2 * (1 + self.k), rng)
        errors = self.error(normals.reshape(BLOCKS, 1 + self.k, 2, draws))
        predicted = np.ascontiguousarray(predicted, np.float32)
        chances = np.empty(predicted.shape[:2], np.float32)
        across_threads(len(predicted), lambda start, stop: _count_wins(predicted, errors, chances, start, stop))
        return chances

    def predictions(self, count: int, rng: np.random.Generator) -> Floats:
        """Draw predicted endpoints [N, K, 2], nearest the goal first."""
        predicted = rng.standard_normal((count, self.k, 2), np.float32)
        return np.take_along_axis(predicted, self.distance(predicted).argsort(1)[..., None], 1)

    def error(self, normals: Floats) -> Floats:
        """Return each candidate's error [:, K, ...], from normals [:, 1 + K, ...] of which the first is shared."""
        own = (self.sigma**2 * (1 - self.share) + OUTCOME_NOISE**2) ** 0.5
        return self.sigma * self.share**0.5 * normals[:, :1] + own * normals[:, 1:]


class ShiftWide(Shift):
    family: ClassVar = "shift-wide"
    summary: ClassVar = "The same with six endpoints and a larger shift"

    sigma: float = Field(2.0, ge=0, le=1000, description="Size of the error in the start")
    k: int = Field(6, ge=2, le=16, description="Number of candidates")


@compiled(fastmath=True)
def _count_wins(predicted: Floats, errors: Floats, chances: Floats, start: int, stop: int) -> None:
    """Fill in `chances`. The inner loop is over draws and has no branch, so it compiles to vector instructions."""
    blocks, candidates, _, draws = errors.shape
    squares = np.empty((candidates, draws), np.float32)
    least = np.empty(draws, np.float32)
    for episode in range(start, stop):
        turn, block = divmod(episode, blocks)
        least[:] = 3e38
        for candidate in range(candidates):
            x, y = predicted[episode, candidate, 0], predicted[episode, candidate, 1]
            own = (candidate + turn) % candidates  # rotate, so that no position always gets the same draws
            for draw in range(draws):
                across, up = x - errors[block, own, 0, draw], y - errors[block, own, 1, draw]
                square = across * across + up * up
                squares[candidate, draw] = square
                least[draw] = min(least[draw], square)
        for candidate in range(candidates):
            wins = np.float32(0)
            for draw in range(draws):
                wins += np.float32(1) if squares[candidate, draw] <= least[draw] else np.float32(0)
            chances[episode, candidate] = wins / draws
