"""A task to start from: a cart must stop at a goal, and its planner looks too few steps ahead to brake in time.

Put your own environment, model and planner in their places, and keep the calls to `reranker`.
"""

from functools import partial
from typing import Any

import numpy as np

STEPS, HORIZON, CANDIDATES = 12, 2, 32
NOISE = 0.05  # of each real push


def move(state: np.ndarray, push: np.ndarray) -> np.ndarray:
    """Return the next state. Its columns are the offset from the goal, the speed and the steps that are left."""
    speed = state[..., 1] + 0.1 * push
    return np.stack([state[..., 0] + speed, speed, state[..., 2] - 1], -1)


def simulate(state: np.ndarray, plans: np.ndarray, seed: int) -> np.ndarray:
    """Return where each plan really ends. It has its own noise, so that asking does not change the episode."""
    ends = np.tile(state, (len(plans), 1))
    for pushes in plans.T + np.random.default_rng([seed, int(state[2])]).normal(0, NOISE, plans.T.shape):
        ends = move(ends, pushes)
    return ends


def episode(seed: int, reranker: Any) -> dict[str, float]:
    """Play one episode. Draw all that is random from `seed`, so that two rerankers meet the same conditions."""
    rng = np.random.default_rng(seed)
    state, cost = np.array([rng.uniform(-2, 2), 0.0, STEPS]), 0.0
    for step in range(STEPS):
        reranker.observe(state, cost_so_far=cost)  # where the system really is
        plans = rng.uniform(-1, 1, (CANDIDATES, min(HORIZON, STEPS - step)))
        predicted, base_costs = np.tile(state, (CANDIDATES, 1)), np.zeros(CANDIDATES)
        for pushes in plans.T:
            predicted = move(predicted, pushes)
            base_costs += np.abs(predicted[:, 0])
        realised = partial(simulate, state, plans, seed)  # only `record` and `bed add` need this
        costs = reranker.costs(predicted, base_costs, realised=realised)  # from [K, D] and [K] to [K]
        state = move(state, plans[costs.argmin(), 0] + rng.normal(0, NOISE))
        cost += abs(state[0])
    reranker.observe(state, cost_so_far=cost)  # the last state
    return {"cost": cost, "success": abs(state[0]) < 0.1}  # either, or both
