"""Plays a bed's task on the host, with a ranker that is elsewhere and is sent nothing but features."""

import threading
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from beds.cache import Cache
from beds.closed_loop import ClosedLoopBed
from graders.closed_loop.playing.calls import one_thread
from graders.closed_loop.playing.episode import Episode
from graders.closed_loop.record import play
from graders.closed_loop.task import Task, load_task
from resolvent.errors import TaskError
from resolvent.objectives import OBJECTIVES
from resolvent.planners import ModuleReranker
from resolvent.reranker import Reranker

ScoreFeatures = Callable[[np.ndarray], np.ndarray]  # from features [B, K, F] to scores [B, K]

_playing = threading.Lock()  # a task may keep its environment in a global variable


class ScoredReranker(ModuleReranker):
    """Shows `score` what a trial shows a graded module, so that its weights do in a planner what they did here."""

    def __init__(self, score: ScoreFeatures, candidates: int) -> None:
        self.remote = _Remote(score, candidates)
        super().__init__(self.remote)


class TaskRunner:
    """A bed's task, loaded and ready to play. Making one raises `TaskError` if the task cannot be loaded."""

    def __init__(self, bed: ClosedLoopBed, cache: Cache) -> None:
        given = bed.task(cache)
        with _playing:
            self.task = _load_file(given, bed.digest) if isinstance(given, str) else load_task(given)
        self._batch = bed.batch if self.task.is_batched else 1

    def play(self, arm: Reranker, seeds: np.ndarray, traced: int = 0) -> list[Episode]:
        """Return an episode for each seed, with a trace for at least the first `traced`.

        Raises whatever the `score` of a `ScoredReranker` raises, even if the task catches that, and else `TaskError`.
        """
        played: list[Episode] = []
        with _playing, one_thread():
            for at in range(0, len(seeds), self._batch):
                try:
                    played += play(self.task, arm, seeds[at : at + self._batch].tolist(), "a ranker", at < traced)
                except TaskError:
                    _raise_fault(arm)
                    raise
                _raise_fault(arm)
        return played


def outcomes(bed: ClosedLoopBed, episodes: list[Episode]) -> np.ndarray:
    """Return the value of each episode, which is higher-is-better."""
    return OBJECTIVES[bed.objective].sign * np.array([episode.outcome[bed.objective] for episode in episodes])


@lru_cache(maxsize=8)
def _load_file(path: str, version: str) -> Task:
    """Run a task's file only once in a process, since it may load a large model."""
    return load_task(path)


def _raise_fault(arm: Reranker) -> None:
    if isinstance(arm, ScoredReranker) and arm.remote.fault:
        raise arm.remote.fault from None


class _Remote(nn.Module):
    def __init__(self, score: ScoreFeatures, candidates: int) -> None:
        super().__init__()
        self._score, self._candidates = score, candidates
        self.fault: Exception | None = None

    def forward(self, features: Tensor) -> Tensor:
        # Candidates that are not finite have been left out, and a sealed graph takes only the bed's K.
        count = features.shape[1]
        if count < self._candidates:
            features = features[:, torch.arange(self._candidates) % count]
        if self.fault is None:
            try:
                return torch.from_numpy(self._score(features.numpy())[:, :count])
            except Exception as error:
                self.fault = error
        raise self.fault
