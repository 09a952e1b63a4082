"""How a planner lists its candidates: nearest first, and with ranks."""

import numpy as np

from beds.bed import Floats


def nearest_first(distance: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
    """Each array [N, K, ...] in the order of `distance` [N, K]."""
    rows, order = np.arange(len(distance))[:, None], distance.argsort(1)
    return [array[rows, order] for array in arrays]


def ranks(costs: np.ndarray) -> Floats:
    """[N, K] from 0 for the lowest cost to 1 for the highest."""
    return (costs.argsort(1).argsort(1) / (costs.shape[1] - 1)).astype(np.float32)
