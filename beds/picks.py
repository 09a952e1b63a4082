"""The value of a ranker's picks, and how sure a mean of them is."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from beds.bed import Exam
from resolvent.objectives.base import picked


def by_group(values: np.ndarray, group: NDArray[np.intp] | None) -> np.ndarray:
    """Values [..., N] as one for each group, with the same mean and a standard error that allows for the groups."""
    if group is None:
        return values
    mean, groups = values.mean(-1, keepdims=True, dtype=float), int(group.max()) + 1
    sums = np.apply_along_axis(lambda row: np.bincount(group, row, groups), -1, values - mean)
    return mean + sums * groups / len(group)


def margin_of_error(values: np.ndarray, group: NDArray[np.intp] | None) -> float:
    """Half the width of the 95% interval for the mean of values [N]."""
    units = by_group(values, group)
    return float(stdtrit(len(units) - 1, 0.975) * units.std(ddof=1) / len(units) ** 0.5)


def resolution(exam: Exam) -> float:
    """The least gain that these episodes tell from none: the 95% margin of picking a runner-up instead."""
    margins = []
    for place in range(1, min(exam.expected.shape[1], 9)):
        change = exam.expected[:, place] - exam.expected[:, 0]
        margins.append(margin_of_error(change if exam.mask is None else change * exam.mask[:, place], exam.group))
    # However alike the first few are, one episode must not be enough to make a gain.
    spread = picked(exam.expected, exam.expected, exam.mask) - picked(-exam.expected, exam.expected, exam.mask)
    return float(f"{max(np.sqrt(np.mean(np.square(margins))), 4 * spread.mean() / len(spread)):.2g}")
