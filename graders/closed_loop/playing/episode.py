"""What is kept of a played episode."""

from collections.abc import Sequence

import msgspec
import numpy as np

Decision = dict[str, np.ndarray]  # one set of candidates: their `features`, `base_scores` and `cost`


class Trace(msgspec.Struct, frozen=True):
    """What `improve` learns from. An episode has T observed states, of D columns."""

    states: np.ndarray  # [T, D]
    paid: np.ndarray  # [T]: the cost so far
    planned: np.ndarray  # [T, D]: the predicted end of the best candidate of the plan made there, or NaN
    sample_ends: np.ndarray  # [sets, candidates, D]: a few of the planner's candidates
    sample_costs: np.ndarray  # [sets, candidates]: their base costs


class Episode(msgspec.Struct, frozen=True):
    seed: int
    outcome: dict[str, float]  # "cost", "success" or both
    columns: int | None  # of its states; None if it reported none
    calls: int  # of `costs`
    start: np.ndarray  # a few numbers from before the reranker had any effect, which only the seed should decide
    trace: Trace | None
    decisions: Sequence[Decision] = ()  # those that `record` sampled
