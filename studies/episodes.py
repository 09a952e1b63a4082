"""The episodes of a study: a bed's own, in other numbers and with other labels than a verdict uses."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from beds.bed import Bed, Episodes, Exam
from beds.cache import Cache
from beds.dial import Dial, DialCost

# "shuffled" deals the realised winners among the episodes. Candidates are listed nearest first, so that keeps how
# often each rank wins. "random" keeps nothing.
Labels = Literal["posterior", "realised", "shuffled", "random"]
TRAINING_SEED, EXAM_SEED = 0, 1


class RoughDial(Dial):
    """Dial with a predictor that trains in a second, for the quick sizes."""

    version: ClassVar = -Dial.version
    predictor_steps: ClassVar = 60


class RoughDialCost(RoughDial, DialCost):
    pass


def dial_bed(quick: bool, objective: str = "hit", **settings: float) -> Dial:
    kinds = {"hit": (Dial, RoughDial), "cost": (DialCost, RoughDialCost)}
    return kinds[objective][quick](**settings)


@dataclass(frozen=True)
class Source:
    bed: Bed
    test_episodes: int
    columns: int | None = None  # rankers see only this many of the features, from the first

    def exam(self, cache: Cache) -> Exam:
        def draw() -> dict[str, np.ndarray]:
            exam = self.bed.draw_exam(self.test_episodes, np.random.default_rng(EXAM_SEED), cache)
            return {name: array for name, array in vars(exam).items() if array is not None}

        return Exam(**cache.arrays("exam", (self.bed.cache_key, self.test_episodes), draw))

    def second_posterior(self, cache: Cache) -> np.ndarray:
        """The exam's `expected` on other draws, for a rule that would be biased upward if it chose on the first."""
        again = self.bed.draw_training(self.test_episodes, np.random.default_rng(EXAM_SEED), cache)
        if not np.allclose(again.features, self.exam(cache).features, atol=1e-3):
            raise ValueError(f"{self.bed.name} does not propose the same episodes for training as for an exam.")
        return again.expected

    def training(self, count: int, labels: Labels, cache: Cache) -> Episodes:
        rng, exact = np.random.default_rng(TRAINING_SEED), labels == "posterior"

        def draw() -> dict[str, np.ndarray]:
            episodes = self.bed.draw_training(count, rng, cache) if exact else self._realised(count, rng, cache)
            return {"features": episodes.features, "expected": episodes.expected}

        drawn = Episodes(**cache.arrays("training set", (self.bed.cache_key, count, exact), draw))
        values, dealer = drawn.expected, np.random.default_rng(TRAINING_SEED)
        if labels in ("shuffled", "random"):
            values = dealer.permutation(values) if labels == "shuffled" else dealer.permuted(values, axis=1)
        return Episodes(features=self.shown(drawn.features), expected=values)

    def shown(self, features: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(features[..., : self.columns])

    def _realised(self, count: int, rng: np.random.Generator, cache: Cache) -> Episodes:
        if isinstance(self.bed, Dial) and self.bed.objective == "hit":  # an exam's posteriors would cost most of this
            problems, features = self.bed.propose(count, rng, cache)
            cost = self.bed.realised_cost(problems, rng)
            return Episodes(features=features, expected=(cost == cost.min(1, keepdims=True)).astype(np.float32))
        exam = self.bed.draw_exam(count, rng, cache)
        return Episodes(features=exam.features, expected=exam.realised)
