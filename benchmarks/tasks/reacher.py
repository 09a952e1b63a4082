"""MuJoCo's Reacher-v5, for 48 steps: running costs, and a linear model of the joints that is fitted to random moves."""

from collections.abc import Callable
from functools import cache, partial

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from benchmarks.tasks.shooting import best_plan, smooth_plans
from resolvent import Reranker

DECISIONS, REPEAT, HORIZON, TORQUE = 12, 4, 1, 0.3
env = gymnasium.make("Reacher-v5").unwrapped


def describe(joints: np.ndarray, goal: np.ndarray, left: ArrayLike) -> np.ndarray:
    """From angles and speeds [K, 4] to states: those, the tip's offset from the goal, the goal and the time left."""
    tip = 0.1 * np.exp(1j * joints[:, 0]) + 0.11 * np.exp(1j * (joints[:, 0] + joints[:, 1]))
    return np.column_stack([joints, tip.real - goal[:, 0], tip.imag - goal[:, 1], goal, left])


def look(left: int) -> np.ndarray:
    return describe(np.append(env.data.qpos[:2], env.data.qvel[:2])[None], env.goal[None], [left])[0]


def act(action: np.ndarray) -> float:
    return -sum(env.step(TORQUE * action)[1] for _ in range(REPEAT))


def fit(transitions: list) -> np.ndarray:
    before, actions, after = map(np.array, zip(*transitions, strict=True))
    return np.linalg.lstsq(np.hstack([before[:, 2:4], actions]), (after - before)[:, :4])[0]


def random_moves() -> list:
    rng, transitions = np.random.default_rng(0), []
    for seed in range(20):
        env.reset(seed=seed)
        for action in rng.uniform(-1, 1, (DECISIONS, 2)):
            before = look(0)
            act(action)
            transitions.append((before, action, look(0)))
    return transitions


def model(matrix: np.ndarray, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
    return describe(states[:, :4] + np.hstack([states[:, 2:4], actions]) @ matrix, states[:, 6:8], states[:, 8] - 1)


def running_cost(states: np.ndarray, actions: np.ndarray) -> np.ndarray:
    return REPEAT * (np.hypot(states[:, 4], states[:, 5]) + np.square(TORQUE * actions).sum(1))


def term(predicted: np.ndarray, base_costs: np.ndarray) -> np.ndarray:
    """Count where the tip would be after coasting for a while."""
    coasted = describe(predicted[:, :4] + 0.2 * predicted[:, [2, 3, 2, 3]], predicted[:, 6:8], predicted[:, 8])
    return base_costs + 4 * REPEAT * np.hypot(coasted[:, 4], coasted[:, 5])


MATRIX = fit(random_moves())


def episode(
    seed: int, reranker: Reranker, horizon: int = HORIZON, matrix: np.ndarray = MATRIX, executed: list | None = None
) -> dict[str, float]:
    rng, cost = np.random.default_rng(seed), 0.0
    env.reset(seed=seed)
    for left in range(DECISIONS, 0, -1):
        reranker.observe(state := look(left), cost)
        plans = smooth_plans(rng, min(horizon, left), 2)
        action = best_plan(reranker, state, plans, partial(model, matrix), running_cost)[0]
        cost += act(action)
        if executed is not None:
            executed.append((state, action, look(0)))
    reranker.observe(state := look(0), cost)
    return {"cost": cost, "success": np.hypot(*state[4:6]) < 0.03}


@cache
def fine_tuned(episodes: int) -> Callable[..., dict[str, float]]:
    """Return the task with its model fitted to the random moves and to so many of the plain planner's episodes."""
    executed = random_moves()
    for seed in range(10**8, 10**8 + episodes):
        episode(seed, Reranker(), executed=executed)
    return partial(episode, matrix=fit(executed))
