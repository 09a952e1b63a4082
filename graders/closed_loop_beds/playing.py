"""Plays a bed's task in several processes of the host, with a ranker that is elsewhere and is sent only features."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass

import cloudpickle
import numpy as np

from beds.cache import Cache
from beds.closed_loop import ClosedLoopBed
from graders.closed_loop.arms import Arm
from graders.closed_loop.playing.consistency import Consistency
from graders.closed_loop.playing.episode import Episode
from graders.closed_loop_beds.interleaving import ScoreFeatures
from graders.closed_loop_beds.task_processes import PickledTask, task_process
from graders.closed_loop_beds.task_server import Request
from resolvent.errors import TaskError
from resolvent.objectives import OBJECTIVES
from resolvent.reranker import Reranker

PROCESSES = 2


@dataclass(frozen=True)
class Batch:
    """Episodes that are played together. A function as `ranker` is called in this process, from another thread."""

    ranker: Reranker | ScoreFeatures
    seeds: Sequence[int] | np.ndarray
    keeps_traces: bool = False
    name: str = "a ranker"


class TaskRunner:
    """Plays the task of `bed`. What it returns does not depend on the number of `processes`.

    Args:
        batch: The most episodes to play together, if fewer than the bed's own.
        advance: Is told how many episodes have just been played.
        is_cancelled: Once it returns true, playing raises `Cancelled`.
        interleaves: Whether a task that plays one episode at a time may have those of a batch played in step.
    """

    def __init__(
        self,
        bed: ClosedLoopBed,
        cache: Cache,
        *,
        processes: int = PROCESSES,
        batch: int | None = None,
        advance: Callable[[int], None] = lambda count: None,
        is_cancelled: Callable[[], bool] = lambda: False,
        interleaves: bool = False,
    ) -> None:
        self.bed, self.batch, self._consistency = bed, min(batch or bed.batch, bed.batch), Consistency()
        self._processes, self._interleaves = processes, interleaves
        self._advance, self._is_cancelled = advance, is_cancelled
        task = bed.task(cache)
        try:
            self._task = PickledTask((bed.cache_key, cache.folder), cloudpickle.dumps(task))
        except Exception as error:
            raise TaskError(f"The task of {bed.name} cannot be pickled: {error}. Return its file's path.") from None

    def play(
        self, arms: Sequence[Arm], seeds: Sequence[int], activity: str = "", keep_traces: bool = False
    ) -> list[list[Episode]]:
        """Return each arm's episodes, as `Player.play` does."""
        parts = self.split(seeds)
        played = self.run([Batch(arm.reranker, part, keep_traces, arm.name) for arm in arms for part in parts])
        return [played[at : at + len(seeds)] for at in range(0, len(played), len(seeds))]

    def values(self, reranker: Reranker, seeds: Sequence[int] | np.ndarray) -> np.ndarray:
        """Return the value of each seed's episode under `reranker`."""
        return outcomes(self.bed, self.run([Batch(reranker, part) for part in self.split(seeds)]))

    def split(self, seeds: Sequence[int] | np.ndarray) -> list[Sequence[int] | np.ndarray]:
        return [seeds[at : at + self.batch] for at in range(0, len(seeds), self.batch)]

    def run(self, batches: Sequence[Batch]) -> list[Episode]:
        """Return the episodes of `batches`, in order. Raises `TaskError`, and whatever a batch's function raises."""
        over, futures = threading.Event(), []
        try:
            for number, batch in enumerate(batches):
                arm, score = (batch.ranker, None) if isinstance(batch.ranker, Reranker) else (None, batch.ranker)
                seeds, interleaves = tuple(map(int, batch.seeds)), self._interleaves and arm is None
                request = Request(arm, batch.name, seeds, batch.keeps_traces, self.bed.candidates, interleaves)
                process = task_process(number % self._processes)  # the same for every arm, as a task may cache by seed
                futures.append(
                    process.thread.submit(
                        process.play, self._task, request, score, lambda: over.is_set() or self._is_cancelled()
                    )
                )
            for future in as_completed(futures):
                self._advance(len(future.result()))
        finally:
            over.set()
        pairs = zip(batches, futures, strict=True)
        return [self._consistency.check(episode, batch.name) for batch, future in pairs for episode in future.result()]


def outcomes(bed: ClosedLoopBed, episodes: list[Episode]) -> np.ndarray:
    """Return the value of each episode, which is higher-is-better."""
    return OBJECTIVES[bed.objective].sign * np.array([episode.outcome[bed.objective] for episode in episodes])
