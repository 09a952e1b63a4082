"""The planner's own pick, which every gain is measured from: whether it is what the user meant, and what it risks."""

import numpy as np
from numpy.typing import NDArray

from beds.intervals import mean_interval
from beds.logs.log import Log
from resolvent.objectives.base import picked

SURE = 0.999
PENALTY = 2  # times the planner's worst regret: a candidate that is farther than that behind the best is a penalty


def without_penalties(values: np.ndarray, base_scores: np.ndarray, mask: NDArray[np.bool_]) -> np.ndarray:
    """Return `values` [N, K] for training, with those far below any that the planner picks raised to one level.

    A ranker only has to avoid such candidates, as the planner does. Left as they are, they would dwarf the differences
    that it can gain from. Crashes that the planner does meet keep their size, since avoiding them is a gain.
    """
    best = values.max(1, keepdims=True, where=mask, initial=-np.inf)
    is_pick = mask & (base_scores == base_scores.min(1, keepdims=True, where=mask, initial=np.inf))
    worst_regret = (best - values)[is_pick].max()
    return np.where(mask, np.maximum(values, best - PENALTY * worst_regret), 0) if worst_regret else values


def is_worse_than_chance(log: Log, group: NDArray[np.intp]) -> bool:
    """Return whether the lowest base score surely picks worse than a random pick does."""
    own, blind = (picked(scores, log.values, log.mask) for scores in (-log.base_scores, np.zeros(log.mask.shape)))
    return mean_interval(own - blind, group, SURE).high < 0


def baseline_notes(log: Log, group: NDArray[np.intp]) -> list[str]:
    """Return what the user should know of the baseline, which is usually nothing."""
    if log.baseline == "random":
        return ["There are no `base_scores`, and no `predicted` with a `goal`, so the baseline is a random pick."]
    if not is_worse_than_chance(log, group):
        return []
    opposite = "a cost" if log.reward else "a reward"
    label = f" Or `{log.label}` may be {opposite}." if log.objective == "cost" and not log.cost_is_distance else ""
    if log.baseline == "distance":
        return [f"The candidate that is predicted nearest the goal does worse than chance. Check `goal`.{label}"]
    return [
        "The lowest base score picks worse than chance, so `base_scores` is probably a reward. It must be a cost, "
        f"where lower is better: negate it.{label}"
    ]
