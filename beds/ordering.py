"""Sorts and ranks each episode's candidates."""

import numpy as np
from numpy.typing import NDArray

from beds.bed import Floats


def nearest_first(distance: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
    """Return each array [N, K, ...] with its candidates in the order of `distance` [N, K]."""
    rows, order = np.arange(len(distance))[:, None], distance.argsort(1)
    return [array[rows, order] for array in arrays]


def ranks(costs: np.ndarray, mask: NDArray[np.bool_] | None = None) -> Floats:
    """Return ranks [N, K] from 0 for the lowest cost to 1. Equal costs rank equally, and padding gets 0.

    This is `resolvent.scaled_rank` for NumPy, since drawing episodes must not wait for torch to load.
    """
    if mask is not None:
        costs = np.where(mask, costs, np.inf)
    order, places = costs.argsort(1), np.arange(costs.shape[1])
    rising, lower = np.take_along_axis(costs, order, 1), np.empty(costs.shape, np.float32)
    is_new = np.pad(rising[:, 1:] != rising[:, :-1], ((0, 0), (1, 0)))
    np.put_along_axis(lower, order, np.maximum.accumulate(places * is_new, 1), 1)
    if mask is None:
        return lower / np.float32(max(len(places) - 1, 1))
    return lower * mask / (mask.sum(1, keepdims=True, dtype=np.float32) - 1).clip(1)
