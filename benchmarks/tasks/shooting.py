"""The planner of these tasks: random shooting."""

from collections.abc import Callable

import numpy as np

from resolvent import Reranker

CANDIDATES = 48


def best_plan(
    reranker: Reranker,
    state: np.ndarray,
    plans: np.ndarray,
    model: Callable[..., np.ndarray],
    running_cost: Callable[..., np.ndarray] | None = None,
    final_cost: Callable[..., np.ndarray] | None = None,
) -> np.ndarray:
    """Return the best of `plans` [K, horizon, ...]. `model` and the costs take states [K, D]."""
    predicted, costs = np.tile(state, (len(plans), 1)), np.zeros(len(plans))
    for actions in plans.swapaxes(0, 1):
        predicted = model(predicted, actions)
        costs += running_cost(predicted, actions) if running_cost else 0
    costs += final_cost(predicted) if final_cost else 0
    return plans[np.argmin(reranker.costs(predicted, costs))]


def smooth_plans(rng: np.random.Generator, horizon: int, *action: int) -> np.ndarray:
    """Return plans with actions from -1 to 1, whose steps are alike enough to get somewhere."""
    return np.clip(
        rng.uniform(-1, 1, (CANDIDATES, 1, *action)) + rng.normal(0, 0.5, (CANDIDATES, horizon, *action)), -1, 1
    )
