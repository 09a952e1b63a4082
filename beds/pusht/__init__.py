"""The bed `pusht`: push a T-shaped block to a goal pose. It is judged in closed loop; see docs/closed-loop.md."""

from collections.abc import Callable
from functools import partial
from importlib import metadata
from typing import Any, ClassVar

import numpy as np

from beds.bed import Recipe, Terms
from beds.cache import Cache
from beds.closed_loop import ClosedLoopBed, Outline, Preparation
from beds.logs.labels import BASE
from beds.pusht.shapes import BAR, CANDIDATES, CENTRE, FINGER_RADIUS, FINGER_UNIT, GOAL_UNIT, HORIZON, LEVER, STEM
from resolvent.objectives import ObjectiveName

POSE = (*(f"{point}_{axis}" for point in ("finger", "velocity", "goal", "turn") for axis in range(2)), "distance")
PICTURE_PIXELS = 440


class PushT(ClosedLoopBed):
    family: ClassVar = "pusht"
    version: ClassVar = 1
    summary: ClassVar = "CEM pushes a T to a goal pose, with the ranker in its loop; scored by whole episodes"
    objective: ClassVar[ObjectiveName] = "success"
    terms: ClassVar = Terms(
        numbers=20_000,
        flops=2_000_000,
        recipe=Recipe(steps=2000, batch=32, learning_rate=5e-3, learning_rates=(1e-4, 1e-1), emphasis=2.0),
        training_episodes=6000,
        test_episodes=3200,
        floor_margin=0.01,
        pool_margin=0.005,
        pool=("deepsets",),
    )
    preparation: ClassVar = Preparation(learning_episodes=5000, held_out_decisions=1000, top_episodes=300)
    batch: ClassVar = 160
    model_runs: ClassVar[int] = 1000  # of random pushing, to which the world models are fitted
    model_steps: ClassVar[int] = 3000

    @property
    def candidates(self) -> int:
        return CANDIDATES

    @property
    def features(self) -> tuple[str, ...]:
        others = (f"{source}_{name}" for source in ("direct", "start") for name in POSE)
        return (*POSE, "plans_left", *others, *(f"plan_{index}" for index in range(2 * HORIZON)), *BASE)

    @property
    def cache_key(self) -> tuple[str, str]:
        digest, code = super().cache_key
        return digest, f"{code} {self.model_runs} {self.model_steps} pymunk {metadata.version('pymunk')}"

    def task(self, cache: Cache) -> Callable[..., Any]:
        from beds.pusht import models, task

        weights = cache.arrays(
            f"{self.family} world models", self.cache_key, lambda: models.fit_models(self.model_runs, self.model_steps)
        )
        return partial(task.episodes, weights=weights)

    def outlines(self, state: np.ndarray) -> list[Outline]:
        """Draw the goal, the block and the finger, with the goal upright in the middle."""
        finger, _, offset, turn = state[:8].astype(float).view(complex)
        corners = np.array([*BAR[1:], BAR[0], *STEM], float).view(complex).ravel() - CENTRE
        circle = FINGER_RADIUS * np.exp(2j * np.pi * np.arange(12) / 12)
        facing = 1 + turn * GOAL_UNIT / LEVER
        seen = [(points - GOAL_UNIT * offset) / facing for points in (corners, FINGER_UNIT * finger + circle)]
        placed = (points * 100 / PICTURE_PIXELS + 50 + 50j for points in (corners, *seen))
        return [[(point.real, point.imag) for point in points.round(1).tolist()] for points in placed]
