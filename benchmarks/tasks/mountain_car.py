"""Gymnasium's MountainCarContinuous-v0, from any start: success alone, and episodes of different lengths."""

import gymnasium
import numpy as np

from benchmarks.tasks.shooting import best_plan, smooth_plans
from resolvent import Reranker

DECISIONS, REPEAT, HORIZON, FLAG = 16, 6, 2, 0.45
env = gymnasium.make("MountainCarContinuous-v0").unwrapped


def model(states: np.ndarray, forces: np.ndarray) -> np.ndarray:
    position, speed = states[:, 0], states[:, 1]
    for _ in range(REPEAT):
        speed = (speed + 0.0015 * forces - 0.0025 * np.cos(3 * position)).clip(-0.07, 0.07)
        position = (position + speed).clip(-1.2, 0.6)
        speed = speed * (position > -1.2)
    return np.array([position, speed, states[:, 2] - 1]).T


def term(predicted: np.ndarray, base_costs: np.ndarray) -> np.ndarray:
    """Prefer energy."""
    return base_costs - 2000 * (predicted[:, 1] ** 2 / 2 + 0.0025 / 3 * np.sin(3 * predicted[:, 0]))


def episode(seed: int, reranker: Reranker, horizon: int = HORIZON) -> dict[str, float]:
    rng, seen = np.random.default_rng(seed), env.reset(seed=seed, options={"low": -1.2, "high": 0.3})[0]
    left, arrived = DECISIONS, False
    while left and not arrived:
        reranker.observe(state := np.append(seen, left))
        plans = smooth_plans(rng, min(horizon, left))
        plan = best_plan(reranker, state, plans, model, final_cost=lambda states: FLAG - states[:, 0])
        for _ in range(REPEAT):
            seen, _, terminated, *_ = env.step(plan[:1])
            arrived |= terminated
        left -= 1
    reranker.observe(np.append(seen, left))
    return {"success": arrived}
