"""MuJoCo's Swimmer-v5, for 96 steps: the cost is minus the distance swum, and the model is linear."""

from functools import partial

import gymnasium
import numpy as np

from benchmarks.tasks.shooting import best_plan, smooth_plans
from resolvent import Reranker

DECISIONS, REPEAT, HORIZON = 12, 8, 1
env = gymnasium.make("Swimmer-v5").unwrapped


def look(left: int) -> np.ndarray:
    """Return the distance swum, the angles, the speeds and the time left."""
    return np.concatenate([env.data.qpos[:1], env.data.qpos[2:], env.data.qvel, [left]])


def act(action: np.ndarray) -> None:
    for _ in range(REPEAT):
        env.step(action)


def inputs(states: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """A stroke's thrust depends on the pose, so the model has their products too."""
    products = (states[:, 1:4, None] * actions[:, None]).reshape(len(states), -1)
    return np.hstack([states[:, 1:-1], actions, products])


def fit() -> np.ndarray:
    rng, transitions = np.random.default_rng(0), []
    for seed in range(20):
        env.reset(seed=seed)
        for action in rng.uniform(-1, 1, (DECISIONS, 2)):
            before = look(0)
            act(action)
            transitions.append((before, action, look(-1)))
    before, actions, after = map(np.array, zip(*transitions, strict=True))
    return np.linalg.lstsq(inputs(before, actions), (after - before)[:, :-1])[0]


def model(matrix: np.ndarray, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
    return states + np.column_stack([inputs(states, actions) @ matrix, -np.ones(len(states))])


MODEL = partial(model, fit())


def episode(seed: int, reranker: Reranker, horizon: int = HORIZON) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    env.reset(seed=seed)
    for left in range(DECISIONS, 0, -1):
        reranker.observe(state := look(left))
        plans = smooth_plans(rng, min(horizon, left), 2)
        act(best_plan(reranker, state, plans, MODEL, final_cost=lambda ends: -ends[:, 0])[0])
    reranker.observe(state := look(0))
    return {"cost": -state[0]}
