"""Gymnasium's CartPole-v1, for at most 120 steps: an episode ends when the pole falls, and costs the steps it lost."""

import gymnasium
import numpy as np

from benchmarks.tasks.shooting import best_plan
from resolvent import Reranker

DECISIONS, REPEAT, HORIZON = 40, 3, 1
env = gymnasium.make("CartPole-v1").unwrapped


def model(states: np.ndarray, pushes: np.ndarray) -> np.ndarray:
    """Step the equations of motion, linearised about the upright pole."""
    place, speed, angle, spin, left = states.T
    for _ in range(REPEAT):
        place, angle = place + env.tau * speed, angle + env.tau * spin
        speed, spin = speed + env.tau * (9.76 * pushes - 0.72 * angle), spin + env.tau * (15.8 * angle - 14.6 * pushes)
    return np.column_stack([place, speed, angle, spin, left - 1])


def term(predicted: np.ndarray, base_costs: np.ndarray) -> np.ndarray:
    """Count where the pole would be after coasting for a while."""
    return base_costs + 3 * np.abs(predicted[:, 2] + 0.2 * predicted[:, 3])


def episode(seed: int, reranker: Reranker, horizon: int = HORIZON) -> dict[str, float]:
    env.reset(seed=seed)
    plans, steps, left, fallen = 2 * np.indices(horizon * [2]).reshape(horizon, -1).T - 1, 0, DECISIONS, False
    while left and not fallen:
        reranker.observe(state := np.append(env.state, left))
        push = best_plan(reranker, state, plans, model, final_cost=lambda ends: np.abs(ends[:, 2]))[0]
        for _ in range(REPEAT):
            if not fallen:
                fallen, steps = env.step(int(push > 0))[2], steps + 1
        left -= 1
    reranker.observe(np.append(env.state, left))
    return {"cost": DECISIONS * REPEAT - steps, "success": not fallen}
