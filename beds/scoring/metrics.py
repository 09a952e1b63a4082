"""What a ranking is worth in each episode. Every figure is the mean over all the orders that tied scores allow."""

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


def in_ranked_order(scores: np.ndarray, values: np.ndarray, mask: Mask) -> np.ndarray:
    """Return `values` [N, K] from the best score down, and then 0 for padding. Tied scores share their mean value."""
    keys = np.where(mask, -scores, np.nan)  # NaN is sorted last, and ties with nothing
    order = keys.argsort(1)
    keys, values = np.take_along_axis(keys, order, 1), np.take_along_axis(np.where(mask, values, 0), order, 1)
    starts_run = np.ones(keys.shape, bool)
    starts_run[:, 1:] = keys[:, 1:] != keys[:, :-1]
    run = starts_run.cumsum() - 1
    return (np.bincount(run, values.ravel()) / np.bincount(run))[run].reshape(keys.shape)


def mean_of_top(ranked: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the mean [N] of each episode's first `counts` [N] values in `ranked` [N, K]."""
    return ranked.sum(1, where=np.arange(ranked.shape[1]) < counts[:, None]) / counts


def pick_among(ranked: np.ndarray, sizes: np.ndarray, count: int) -> np.ndarray:
    """Return the pick's expected value [N], had only a random `count` of the `sizes` [N] candidates been drawn."""
    left = (sizes[:, None] - np.arange(ranked.shape[1])).clip(1)  # the candidates from each rank on
    is_drawn = (count / left).clip(max=1)  # the chance of that, given that no better one is
    none_better = np.ones(ranked.shape)
    none_better[:, 1:] = (1 - is_drawn[:, :-1]).cumprod(1)
    return (ranked * is_drawn * none_better).sum(1)


def ndcg(scores: np.ndarray, gains: np.ndarray, mask: Mask, depth: int) -> np.ndarray:
    """Return NDCG [N] at `depth`, for `gains` [N, K] of at least 0. It is 1 for an episode with nothing to gain."""
    discount = 1 / np.log2(np.arange(min(depth, mask.shape[1])) + 2)
    reached, ideal = (in_ranked_order(by, gains, mask)[:, :depth] @ discount for by in (scores, gains))
    return np.divide(reached, ideal, out=np.ones(len(ideal)), where=ideal > 0)


def ndcg_gains(values: np.ndarray, mask: Mask, label: str) -> np.ndarray:
    """Return 2^relevance − 1, or the success, or else how much better a candidate is than its episode's worst."""
    values = values.astype(float)
    if label == "relevance":
        best = values.max(1, keepdims=True, initial=0)  # dividing by 2^best changes no ratio, and avoids overflow
        return np.exp2(values.clip(0) - best) - np.exp2(-best)
    return values if label == "success" else values - values.min(1, keepdims=True, where=mask, initial=np.inf)
