"""The rounds of `improve`: fit a value to all episodes so far, and play it at a few weights to find the best one."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import torch

from graders.closed_loop.arms import make_arm, plain_arm
from graders.closed_loop.comparison import Episodes
from graders.closed_loop.learning.fitting import ValueLearner
from graders.closed_loop.learning.visits import Visits, failure_cost, losses
from graders.closed_loop.playing.player import PlaysArms
from resolvent.reranker import Reranker, ValueReranker
from resolvent.value import Value

LEAST_EPISODES = 20
ROUNDS = 5  # the first is played by the plain planner
STEP = 3.0  # the ratio between neighbouring weights
FIRST_RUNGS = (-1, 0, 1, 2)
MEMORY = 0.5  # how much of the evidence on the weights is kept for the next round, whose value is another
SCALE_EPISODES = 200  # the latest ones, whose candidates set the value's scale against the base costs


class WeightSearch:
    """Hill climbing on the weights STEP ** rung. At rung 0, the value spreads candidates as much as base costs do."""

    def __init__(self) -> None:
        self.best = 1
        self._next: Sequence[int] = FIRST_RUNGS
        self._gains: dict[int, tuple[float, float]] = {}  # of rung + 1 over rung: their sum and count

    def rungs(self) -> Sequence[int]:
        """Return the rungs to play next."""
        return self._next

    def update(self, by_rung: dict[int, np.ndarray]) -> None:
        """Take in each rung's losses, which are on the same seeds."""
        self._gains = {rung: (MEMORY * total, MEMORY * count) for rung, (total, count) in self._gains.items()}
        for lower, upper in pairwise(by_rung):
            total, count = self._gains.get(lower, (0.0, 0.0))
            gains = by_rung[lower] - by_rung[upper]
            size = math.sqrt(np.square(gains).mean()) or 1.0  # or the large losses of an early value would long prevail
            self._gains[lower] = total + gains.sum() / size, count + len(gains)
        rungs = range(min(self._gains), max(self._gains) + 2)
        heights = dict(zip(rungs, np.cumsum([0, *(np.divide(*self._gains[r]) for r in rungs[:-1])]), strict=True))
        self.best = max(rungs, key=lambda rung: (heights[rung], -abs(rung - self.best)))
        # A value earns more weight as it gets better, so a search that has just climbed looks further up.
        lowest = self.best if self.best >= max(by_rung) else self.best - 1
        self._next = range(lowest, lowest + 3)


def learn(player: PlaysArms, seeds: range, feature_names: Sequence[str] | None) -> tuple[Reranker, int]:
    """Return a reranker, and how many episodes were played for it, which is at most one for each of `seeds`."""
    (first,) = player.play([plain_arm()], seeds[: len(seeds) // ROUNDS], f"Round 1 of {ROUNDS}", keep_traces=True)
    played, learner, search = list(first), ValueLearner(seeds[0]), WeightSearch()

    def fit_rerankers(rungs: Sequence[int], sign: int = 1) -> list[ValueReranker]:
        with _training_mode():
            value = learner.fit(Visits(played))
            unit = _weight_unit(value, played)
        return [ValueReranker(value, sign * unit * STEP**rung, feature_names) for rung in rungs]

    for turn in range(1, ROUNDS):
        rungs = search.rungs()
        # While every episode ends alike, the value holds only its members' disagreement. Seeking that out explores.
        explores = all(episode.outcome == first[0].outcome for episode in played)
        arms = [make_arm("a learned reranker", each) for each in fit_rerankers(rungs, -1 if explores else 1)]
        unused = seeds[len(played) :]
        count = len(unused) // (ROUNDS - turn) // len(arms)
        results = player.play(arms, unused[:count], f"Round {turn + 1} of {ROUNDS}", keep_traces=True)
        played += [episode for episodes in results for episode in episodes]
        if not explores:
            failure = failure_cost(played)
            search.update({rung: losses(episodes, failure) for rung, episodes in zip(rungs, results, strict=True)})
    return fit_rerankers([search.best])[0], len(played)


@contextmanager
def _training_mode() -> Iterator[None]:
    """Undo what a task may have set for its own model: no gradients, or autocast."""
    with torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
        yield


def _weight_unit(value: Value, episodes: Episodes) -> float:
    """Return the weight at which `value` varies within a set of candidates as much as the base costs do."""
    traces = [episode.trace for episode in episodes if episode.trace][-SCALE_EPISODES:]
    ends, costs = (
        np.concatenate(each) for each in zip(*((t.sample_ends, t.sample_costs) for t in traces), strict=True)
    )
    values = value(torch.from_numpy(ends).flatten(0, 1)).numpy().reshape(costs.shape)
    return _spread(costs) / _spread(values)


def _spread(sets: np.ndarray) -> float:
    """Return the typical gap between two candidates in `sets` [S, K] that differ. Rare penalties do not sway it."""
    with np.errstate(invalid="ignore"):
        gaps = np.abs(np.diff(sets, axis=1))
    gaps = gaps[np.isfinite(gaps) & (gaps > 0)]
    return float(np.median(gaps)) if gaps.size else 1.0
