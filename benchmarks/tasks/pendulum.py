"""Gymnasium's Pendulum-v1, for 100 steps: running costs, a true model, and a horizon too short to swing up."""

import gymnasium
import numpy as np

from benchmarks.tasks.shooting import best_plan, smooth_plans
from resolvent import Reranker

DECISIONS, REPEAT, HORIZON = 25, 4, 2
env = gymnasium.make("Pendulum-v1").unwrapped


def model(states: np.ndarray, torques: np.ndarray) -> np.ndarray:
    angle, speed = np.arctan2(states[:, 1], states[:, 0]), states[:, 2]
    for _ in range(REPEAT):
        speed = (speed + 0.75 * np.sin(angle) + 0.3 * torques).clip(-8, 8)
        angle = angle + 0.05 * speed
    return np.array([np.cos(angle), np.sin(angle), speed, states[:, 3] - 1]).T


def running_cost(states: np.ndarray, torques: np.ndarray) -> np.ndarray:
    return REPEAT * (np.arctan2(states[:, 1], states[:, 0]) ** 2 + 0.1 * states[:, 2] ** 2 + 0.004 * torques**2)


def term(predicted: np.ndarray, base_costs: np.ndarray) -> np.ndarray:
    """Prefer the energy of a pendulum that stands upright."""
    return base_costs + 5 * np.abs(predicted[:, 2] ** 2 / 2 + 15 * (predicted[:, 0] - 1))


def episode(seed: int, reranker: Reranker, horizon: int = HORIZON) -> dict[str, float]:
    rng, seen, cost = np.random.default_rng(seed), env.reset(seed=seed)[0], 0.0
    for left in range(DECISIONS, 0, -1):
        reranker.observe(state := np.append(seen, left), cost)
        plan = best_plan(reranker, state, smooth_plans(rng, min(horizon, left)), model, running_cost)
        for _ in range(REPEAT):
            seen, reward, *_ = env.step(2 * plan[:1])
            cost -= reward
    reranker.observe(np.append(seen, 0), cost)
    return {"cost": cost, "success": seen[0] > 0.95}
