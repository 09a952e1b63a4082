"""Compare two scorings by their rankings alone, which no outlier, unit or noise on a loser can disguise."""

import numpy as np

from graders.limits import Limits
from graders.statistics.score_difference import Precision
from sandbox.graph import LAST_PLACE


def rank_range(values: np.ndarray, near_tie: float, least_gap: np.ndarray | float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return the least and the greatest rank [..., K] that rounding could give each value, from 0 for the lowest.

    Two values may rank either way if they differ by at most `near_tie` of their size, plus `least_gap`. Padding is
    NaN, and ranks last.
    """
    order = values.argsort(-1)
    rising, places = np.take_along_axis(values, order, -1), np.arange(values.shape[-1])
    tied = np.diff(rising) <= near_tie * np.abs(rising[..., 1:]) + least_gap
    never = np.zeros((*tied.shape[:-1], 1), bool)
    least = np.maximum.accumulate(np.where(np.concatenate([never, tied], -1), 0, places), -1)
    last_of_tie = np.where(np.concatenate([tied, never], -1), len(places), places)
    most = np.minimum.accumulate(last_of_tie[..., ::-1], -1)[..., ::-1]
    back = order.argsort(-1)
    return np.take_along_axis(least, back, -1), np.take_along_axis(most, back, -1)


def rank_changes(
    one: np.ndarray, other: np.ndarray, real: np.ndarray, precision: Precision, limits: Limits
) -> np.ndarray:
    """Return how far each candidate's rank differs between two scorings [..., K].

    Ranks are on a log scale, so the top of the list counts most. Scores within rounding of each other share a rank.
    """
    sums = limits.tie_roundings * min(precision.outer, LAST_PLACE["float32"])
    near_tie = 2 * precision.outer + sums + precision.solves * limits.probe_nudge
    share = np.maximum(2 * precision.inner, precision.spread(limits))
    least_gap = sums * precision.least + share * min(precision.least, precision.lead)
    ranks = [np.mean(rank_range(np.where(real, -scores, np.nan), near_tie, least_gap), 0) for scores in (one, other)]
    answered = (np.isfinite(one) & np.isfinite(other)).all(-1, keepdims=True)
    return np.where(real & answered, np.log1p(ranks[0]) - np.log1p(ranks[1]), 0)


def reordered_episodes(
    one: np.ndarray, other: np.ndarray, real: np.ndarray, precision: Precision, limits: Limits
) -> np.ndarray:
    """Return the episodes that two scorings [N, K] rank differently, those with the largest change first."""
    falling = np.where(real, -one, np.inf).argsort(1)
    follows = np.diff(np.take_along_axis(np.where(real, other, -np.inf), falling, 1))
    rows = np.flatnonzero((follows > 0).any(1))[: limits.most_reordered]
    sizes = np.abs(rank_changes(one[rows], other[rows], real[rows], precision.select(rows), limits)).max(1, initial=0)
    return rows[np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]]


def agreement(changes: np.ndarray) -> np.ndarray:
    """Return how far independent repeats agree on a change, in standard errors [sets].

    `changes` is [repeats, sets, numbers]. The product of two repeats has mean zero if they are only noise, and is
    positive for a real change, whichever way that points in each episode. With 32 repeats, the result is at most 22.
    """
    by_set = changes.swapaxes(0, 1)
    first, second = np.triu_indices(len(changes), 1)
    products = (by_set @ by_set.swapaxes(1, 2))[:, first, second]
    return products.sum(1) / np.sqrt(np.square(products).sum(1) + np.finfo(float).tiny)
