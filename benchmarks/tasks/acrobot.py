"""Gymnasium's Acrobot-v1, for at most 120 steps: discrete actions, a coarse model, and time as the cost."""

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from benchmarks.tasks.shooting import best_plan
from resolvent import Reranker

DECISIONS, REPEAT, HORIZON = 40, 3, 1
env = gymnasium.make("Acrobot-v1").unwrapped


def describe(joints: np.ndarray, left: ArrayLike) -> np.ndarray:
    return np.array([np.cos(joints[0]), np.sin(joints[0]), np.cos(joints[1]), np.sin(joints[1]), *joints[2:4], left]).T


def model(states: np.ndarray, torques: np.ndarray) -> np.ndarray:
    """Take one midpoint step of the environment's own equations for each of its steps."""
    cos1, sin1, cos2, sin2, *speeds, left = states.T
    joints = np.array([np.arctan2(sin1, cos1), np.arctan2(sin2, cos2), *speeds, torques])
    for _ in range(REPEAT):
        halfway = joints[:4] + env.dt / 2 * np.array(env._dsdt(joints)[:4])
        joints[:4] += env.dt * np.array(env._dsdt([*halfway, torques])[:4])
        joints[2:4] = joints[2:4].clip(-4 * np.pi, 4 * np.pi)
    return describe(joints, left - 1)


def depth(states: np.ndarray) -> np.ndarray:
    """Return how far the tip hangs below the first joint."""
    return states[:, 0] + states[:, 0] * states[:, 2] - states[:, 1] * states[:, 3]


def term(predicted: np.ndarray, base_costs: np.ndarray) -> np.ndarray:
    """Prefer speed."""
    return base_costs - 0.1 * (predicted[:, 4] ** 2 + 0.3 * predicted[:, 5] ** 2)


def episode(seed: int, reranker: Reranker, horizon: int = HORIZON) -> dict[str, float]:
    env.reset(seed=seed)
    plans, steps, left, arrived = np.indices(horizon * [3]).reshape(horizon, -1).T - 1, 0, DECISIONS, False
    while left and not arrived:
        reranker.observe(state := describe(env.state, left), steps)
        torque = best_plan(reranker, state, plans, model, final_cost=depth)[0]
        for _ in range(REPEAT):
            if not arrived:
                arrived, steps = env.step(torque + 1)[2], steps + 1
        left -= 1
    reranker.observe(describe(env.state, left), steps)
    return {"cost": steps, "success": arrived}
