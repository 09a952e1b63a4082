"""The states of played episodes, laid out for fitting a value."""

import math

import numpy as np
import torch
from torch import Tensor

from graders.closed_loop.comparison import Episodes, outcomes

SAMPLE = 20_000  # states that are enough to estimate a covariance or a median
MAX_LAG = 64  # observed states between the making of a plan and its end
NOISE_FLOOR = 0.01  # a direction with less than this share of the largest variance is not magnified in full
GROWTH = 4.0  # a column whose spread has grown this many times needs a new whitening
FEW_DIRECTIONS = 16  # so many are always kept
NEGLIGIBLE = 1e-4  # further directions are dropped if they have less than this share of the largest variance


def failure_cost(episodes: Episodes) -> float:
    """Return what to add to the cost of a failure, so that failures cost at least a standard deviation more.

    Otherwise a planner could learn to save cost by giving up.
    """
    if len(episodes[0].outcome) == 1:
        return 1.0
    cost, is_won = outcomes(episodes, "cost"), outcomes(episodes, "success") > 0
    already = cost[~is_won].mean() - cost[is_won].mean() if 0 < is_won.mean() < 1 else 0.0
    return max(0.0, float((cost.std() or 1.0) - already))


def losses(episodes: Episodes, failure: float) -> np.ndarray:
    """Return the one number that learning lowers, for each episode."""
    return np.array([e.outcome.get("cost", 0.0) + failure * (1 - e.outcome.get("success", 1.0)) for e in episodes])


class Visits:
    """The N states of all `episodes`, one episode after another."""

    def __init__(self, episodes: Episodes) -> None:
        episodes = [episode for episode in episodes if episode.trace]  # one that starts at its goal may have none
        traces = [episode.trace for episode in episodes if episode.trace]
        self.lengths = np.array([len(trace.paid) for trace in traces])
        self.states = torch.from_numpy(np.concatenate([trace.states for trace in traces]))  # [N, D]
        self.planned = torch.from_numpy(np.concatenate([trace.planned for trace in traces]))  # [N, D]
        paid = np.concatenate([trace.paid for trace in traces]) if "cost" in episodes[0].outcome else 0.0
        self.to_come = np.repeat(losses(episodes, failure_cost(episodes)), self.lengths) - paid  # [N]

    def examples(self, states: Tensor, planned: Tensor) -> tuple[Tensor, Tensor]:
        """Return the inputs to fit, and for each the row whose target it takes. The arguments are whitened.

        The value will be asked about predicted ends, which are not quite real states. So the predicted end of each
        chosen plan is an input too, with the target of the state that was really reached.
        """
        rows = torch.arange(len(states), device="cpu")
        last = torch.from_numpy(np.repeat(self.lengths.cumsum() - 1, self.lengths))
        is_first = last - rows == torch.from_numpy(np.repeat(self.lengths - 1, self.lengths))
        real = rows[~is_first | (rows == last)]  # no plan ends at an episode's start
        made = rows[(rows < last) & planned.isfinite().all(1)]
        some = made[:: 1 + len(made) // 500]
        misses = [
            (planned[some] - states[torch.minimum(some + lag, last[some])]).norm(dim=1).mean()
            for lag in range(min(int(self.lengths.max()), MAX_LAG))
        ]
        lag = int(np.argmin(misses)) if len(some) else 0
        if not lag:  # the predictions say no more of what happened than the start does
            return states[real], real
        return torch.cat([states[real], planned[made]]), torch.cat([real, torch.minimum(made + lag, last[made])])


class Whitening:
    """Centres and decorrelates states, whatever their units.

    What matters is often a small difference between two columns, such as a finger's position and a block's.
    """

    def __init__(self, states: Tensor) -> None:
        sample = _sample(states)
        self.centre, self._spread = sample.mean(0).float(), sample.std(0, correction=0)
        scale = torch.where(self._spread > 1e-7 * self.centre.abs(), 1 / self._spread, 0)  # 0 for a constant column
        standard = (sample - self.centre) * scale
        variances, axes = torch.linalg.eigh(standard.T @ standard / len(standard))
        largest = max(float(variances[-1]), 1.0)
        kept = max(FEW_DIRECTIONS, int((variances > NEGLIGIBLE * largest).sum()))
        variances, axes = variances[-kept:].clamp_min(0), axes[:, -kept:]
        padded = variances + NOISE_FLOOR * largest
        directions = max(float((variances / padded).sum()), 1.0)
        # With many inputs, each step of Adam would move a unit's input too far.
        shrink = min(1.0, math.sqrt(FEW_DIRECTIONS / directions))
        self.matrix = (shrink * scale[:, None] * axes * padded.rsqrt()).float()  # [D, kept]
        self.directions = directions  # about how many the states vary in

    def __call__(self, states: Tensor) -> Tensor:
        return (states - self.centre) @ self.matrix

    def suits(self, states: Tensor) -> bool:
        return bool((_sample(states).std(0, correction=0) <= GROWTH * self._spread).all())


def _sample(states: Tensor) -> Tensor:
    # At random, since an even stride could meet the same step of every episode.
    rows = np.random.default_rng(0).permutation(len(states))[:SAMPLE]
    return states[rows].double()
