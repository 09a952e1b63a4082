"""Estimates of what a ranker's picks are worth, from the logged outcome of every candidate."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from beds.bed import Exam
from beds.intervals import Estimate, estimate, paired_difference
from beds.rare_costs import rare_costs
from resolvent.objectives.base import picked

FEW_CHANGES = 30  # groups in which two rankers' outcomes differ
IMAGINED_CHANGES = 2.5  # of the usual size, half each way, as for a paired difference of proportions


def estimate_picks(
    scores: np.ndarray,
    values: np.ndarray,
    mask: NDArray[np.bool_] | None,
    group: NDArray[np.intp] | None,
    is_chance: bool,
    rival: np.ndarray | None = None,
) -> Estimate:
    """Estimate the mean value of a ranker's picks or, given a `rival`, its paired gain over that.

    The estimate allows for groups, for training seeds, and for outcomes that the picks were too few to meet.

    Args:
        scores: The ranker's scores, [seeds, N, K] or [N, K]. Higher is better.
        values: What came of each candidate, [N, K]. Higher is better.
        mask: True for each real candidate, [N, K]; None if all are real.
        group: Each episode's group, [N] from 0; None if episodes are independent.
        is_chance: Whether the values lie from 0 to 1, as successes do.
        rival: Another ranker's scores, [seeds, N, K] or [N, K].
    """
    sides = [each.reshape(-1, *values.shape) for each in (scores, rival) if each is not None]
    ours = picked(sides[0], values, mask)
    theirs = np.zeros((1, len(values))) if rival is None else picked(sides[1], values, mask)
    if is_chance:
        return paired_difference(ours, theirs, group, (0 if rival is None else -1, 1))
    plain, differences = paired_difference(ours, theirs, group), ours.mean(0) - theirs.mean(0)

    # Put the crashes that the picks could expect in place of the few that they met, but never narrow the interval.
    lead = _pick_shares(sides[0], mask) - (0 if rival is None else _pick_shares(sides[1], mask))
    met, expected_square, expected_cube = np.zeros(len(values)), 0.0, 0.0
    for sign, side in zip((1, -1), sides, strict=False):
        exposure, risk = (sign * lead).clip(0), rare_costs(side[0], values, mask)
        met -= sign * (exposure * risk.sizes).sum(1)
        expected_square += (exposure**2).sum() * risk.mean_square
        expected_cube -= sign * (exposure**3).sum() * risk.mean_cube
    unseen = max(float(expected_square - met @ met), 0.0)
    if rival is not None:
        unseen += _unseen_changes(differences, group, values, mask)
    if not (error := math.sqrt(plain.error**2 + unseen / len(values) ** 2)):
        return plain
    rest = estimate(differences - met, group)
    skew = rest.skew * (rest.error / error) ** 3 + expected_cube / (len(values) * error) ** 3
    return replace(plain, error=error, skew=float(np.clip(skew, -1, 1)))


def by_group(values: np.ndarray, group: NDArray[np.intp] | None) -> np.ndarray:
    """Turn values [..., N] into one for each group, with the same mean and a standard error that allows for groups."""
    if group is None:
        return values
    mean, groups = values.mean(-1, keepdims=True, dtype=float), int(group.max()) + 1
    sums = np.apply_along_axis(lambda row: np.bincount(group, row, groups), -1, values - mean)
    return mean + sums * groups / len(group)


def resolution(exam: Exam) -> float:
    """Return the Ladder's step: the mean regret of the planner's pick, over the root of the number of episodes.

    That is about half the standard error of a gain. It depends on the planner's pick and the best candidate alone, so
    neither penalised candidates nor near copies move it. It is 0 only if every episode's candidates turn out alike.
    """
    best, worst = (picked(sign * exam.expected, exam.expected, exam.mask) for sign in (1, -1))
    at_stake = (best - exam.expected[:, 0]).mean() or (best - worst).mean()
    return float(f"{at_stake / math.sqrt(len(best)):.2g}")


def _pick_shares(scores: np.ndarray, mask: NDArray[np.bool_] | None) -> np.ndarray:
    """Return the share [N, K] of each episode's pick that goes to each candidate, over the seeds and tied scores."""
    scores = scores if mask is None else np.where(mask, scores, -np.inf)
    best = scores == scores.max(-1, keepdims=True)
    return (best / best.sum(-1, keepdims=True)).mean(0)


def _unseen_changes(
    differences: np.ndarray, group: NDArray[np.intp] | None, values: np.ndarray, mask: NDArray[np.bool_] | None
) -> float:
    """Return the sum of squares to add where two rankers differ so seldom that luck could favour one every time."""
    sums = differences if group is None else np.bincount(group, differences)
    changes = sums[sums != 0]
    if len(changes) >= min(FEW_CHANGES, len(sums) / 4):
        return 0.0
    if not len(changes):  # take their size from how far the best candidate usually is above the median one
        real = values if mask is None else np.where(mask, values, np.nan)
        changes = np.median(np.nanmax(real, 1) - np.nanmedian(real, 1))
    return IMAGINED_CHANGES * float(np.mean(changes**2))
