"""Episodes as a ranker is shown them: the features alone, with the candidates in some order."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from graders.execution.executor import SandboxExecutor
from resolvent.errors import Rejection
from sandbox.messages import Inputs, Model, Score, Scored


@dataclass(frozen=True)
class Presentation:
    features: np.ndarray
    mask: np.ndarray | None
    order: np.ndarray  # [N, K]: which candidate is shown in each place
    seed: int  # for a graph that draws random numbers

    @classmethod
    def shuffled(cls, features: np.ndarray, mask: np.ndarray | None, rng: np.random.Generator) -> Self:
        return cls(features, mask, rng.random(features.shape[:2]).argsort(1), int(rng.integers(2**31)))

    @classmethod
    def as_given(cls, features: np.ndarray, mask: np.ndarray | None, seed: int) -> Self:
        return cls(features, mask, np.broadcast_to(np.arange(features.shape[1]), features.shape[:2]), seed)

    @cached_property
    def inputs(self) -> Inputs:
        shown = np.arange(len(self.order))[:, None], self.order
        return Inputs.of(self.features[shown], None if self.mask is None else self.mask[shown])

    def request(self, models: list[Model]) -> Score:
        return Score(models, self.inputs, self.seed)

    def read(self, reply: Scored) -> np.ndarray:
        """Scores [models, N, K], back in the episodes' own order. Padding scores 0."""
        shown = reply.scores.read()
        scores = np.empty_like(shown)
        scores[:, np.arange(len(self.order))[:, None], self.order] = shown
        return scores if self.mask is None else np.where(self.mask, scores, 0)

    def start_scoring(self, executor: SandboxExecutor, models: list[Model]) -> Callable[[], np.ndarray]:
        """Share the models among the crew. The function that is returned waits for their scores."""
        share = -(-len(models) // executor.size)
        parts = [executor.ask(self.request(models[at : at + share]), Scored) for at in range(0, len(models), share)]
        return lambda: np.concatenate([self.read(part.result()) for part in parts])


def finite(scores: np.ndarray, when: str) -> np.ndarray:
    if bad := int((~np.isfinite(scores)).any((0, 2)).sum()):
        raise Rejection(
            "seal",
            "not_finite",
            f"{when}, its scores are not finite on {bad:,} of {scores.shape[1]:,} episodes. "
            "Look for a division, log or root near zero, or an exponential that overflows.",
        )
    return scores
