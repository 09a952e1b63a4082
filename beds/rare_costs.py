"""How likely a ranker's picks are to meet a rare huge cost, judged from the candidates that it did not pick.

If one plan in 300 crashes, a few hundred picks often hold no crash, and their scatter then says nothing of the risk.
A log also holds the outcomes of the other candidates, which show how large and how frequent crashes are. They speak
for the picks only if the ranker cannot foresee crashes: a penalty that it always ranks last is no risk to it.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr

HUGE = 3.0  # times the deviation from the episode's median that nine in ten of the better candidates stay within
RARE = 10  # if the picks can expect to meet more crashes than this, their own scatter shows the risk
FORESIGHT = 0.05  # the p-value below which crashes are taken to depend on a candidate's rank
FURTHER_FORESIGHT = 0.2  # the same among the better candidates, once it has been shown among all of them


@dataclass(frozen=True)
class RareCosts:
    """A crash is an outcome that is rare, and far worse than the median of its episode."""

    sizes: np.ndarray  # [N, K] how far each crash falls below that median; 0 for other candidates
    mean_square: float  # of the size, for one pick
    mean_cube: float


def rare_costs(scores: np.ndarray, values: np.ndarray, mask: np.ndarray | None) -> RareCosts:
    """Find the crashes that a ranker with `scores` [N, K] risks. `values` and `mask` are [N, K] too."""
    real = np.ones(values.shape, bool) if mask is None else mask
    counts = real.sum(1, keepdims=True)
    median = np.take_along_axis(np.sort(np.where(real, values, np.inf)), counts // 2, 1)
    shortfall = np.where(real, median.astype(float) - values, 0)
    order, rank = np.where(real, -scores, np.inf).argsort(1, kind="stable"), np.empty(values.shape, np.intp)
    np.put_along_axis(rank, order, np.arange(values.shape[1]), 1)

    huge = shortfall > HUGE * np.quantile(np.abs(shortfall[2 * rank < counts]), 0.9)
    if not huge.any():
        return RareCosts(np.zeros(values.shape), 0.0, 0.0)
    # Halve the candidates that stand for the picks, until crashes are spread evenly over their ranks.
    depth, level = counts, FORESIGHT
    while True:
        contenders, better = rank < depth, rank < (depth + 1) // 2
        least = np.quantile(shortfall[contenders], max(0.0, 1 - RARE / len(values)), method="lower")
        crashed = contenders & huge & (shortfall > least)
        if depth.max() == 1 or _evenness(crashed, better, better.sum() / contenders.sum()) >= level:
            break
        depth, level = (depth + 1) // 2, FURTHER_FORESIGHT

    last_sound = np.where(real & ~huge, rank, 0).max(1, keepdims=True)
    sizes = np.where(crashed & (rank < last_sound), shortfall, 0)
    square, cube = (math.fsum(sizes[crashed] ** power) / contenders.sum() for power in (2, 3))
    return RareCosts(sizes, square, cube)


def _evenness(crashed: np.ndarray, better: np.ndarray, share: float) -> float:
    """Return the one-sided p-value for crashes being as common among the `better` candidates as among the rest."""
    above, below = (int((crashed & side).any(1).sum()) for side in (better, ~better))  # copies of a plan count once
    return float(min(bdtr(above, above + below, share), bdtr(below, above + below, 1 - share)))
