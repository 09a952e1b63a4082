"""Checks that the planner's own pick, which every gain is measured from, is what the user meant it to be."""

import numpy as np
from numpy.typing import NDArray

from beds.intervals import mean_interval
from beds.logs.log import Log
from resolvent.objectives.base import picked

SURE = 0.999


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
    label = " Or `cost` may be a reward." if log.objective == "cost" and not log.cost_is_distance else ""
    if log.baseline == "distance":
        return [f"The candidate that is predicted nearest the goal does worse than chance. Check `goal`.{label}"]
    return [
        "The lowest base score picks worse than chance, so `base_scores` is probably a reward. It must be a cost, "
        f"where lower is better: negate it.{label}"
    ]
