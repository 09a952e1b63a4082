"""Plays several arms on the same seeds, on every core, and keeps each finished episode until the run is over."""

import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from multiprocessing import TimeoutError as WorkersSilent
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, Self

from joblib import Parallel, delayed, effective_n_jobs

from graders.closed_loop.arms import Arm
from graders.closed_loop.playing.calls import (
    DIED,
    Call,
    Played,
    failure,
    one_thread,
    overdue_message,
    play_call,
    play_job,
    start_worker,
)
from graders.closed_loop.playing.consistency import Consistency
from graders.closed_loop.playing.episode import Episode
from graders.closed_loop.playing.fingerprint import fingerprint, sources_digest
from graders.closed_loop.playing.journal import Journal
from graders.closed_loop.playing.parcels import Parcel
from graders.closed_loop.playing.progress import show_progress
from graders.closed_loop.seeds import check_count
from graders.closed_loop.task import Task
from graders.settings import GraderSettings
from resolvent.errors import TaskError, UsageError

JOB_SECONDS = 0.05  # quick episodes are sent to a worker together, as each message costs about a millisecond
FIRST_LIMIT, LEAST_LIMIT, TIMES_SLOWEST = 600.0, 60.0, 20  # the default timeout; see `Pace.limit`


@dataclass
class Pace:
    """How long the calls of one arm have taken."""

    calls: int = 0
    total: float = 0.0
    slowest: float = 0.0

    def add(self, seconds: float) -> None:
        self.calls, self.total, self.slowest = self.calls + 1, self.total + seconds, max(self.slowest, seconds)

    @property
    def expected(self) -> float:
        return self.total / self.calls if self.calls else JOB_SECONDS

    @property
    def limit(self) -> float:
        return max(FIRST_LIMIT if self.calls < 3 else LEAST_LIMIT, TIMES_SLOWEST * self.slowest)


class PlaysArms(Protocol):
    """What learning and recording need: a `Player`, or a bed's own runner."""

    batch: int  # how many seeds are played together

    def play(
        self, arms: Sequence[Arm], seeds: Sequence[int], activity: str, keep_traces: bool = False
    ) -> list[list[Episode]]: ...


class Player:
    """Plays `task` for one run. Use it in a `with` block, which deletes the run's journal unless the block fails.

    `jobs`, `timeout`, `resume` and `progress` are as in `trial`. `run` holds whatever tells this run from another one
    of the same task.
    """

    def __init__(
        self,
        task: Task,
        run: object,
        *,
        jobs: int | None = None,
        timeout: float | None = None,
        resume: str | PathLike[str] | None = None,
        progress: bool = True,
    ) -> None:
        if timeout is not None and not timeout > 0:
            raise UsageError(f"timeout must be a positive number of seconds, not {timeout!r}.")
        self.task, self.batch, self.timeout, self.progress = task, task.batch, timeout, progress
        self.jobs = effective_n_jobs(-1 if jobs in (None, -1) else check_count("jobs", jobs, 1, 4096))
        self._sources, self._is_kept = sources_digest(), resume is not None
        name = f"{fingerprint(self._sources, task.load(), run)[:24]}.episodes"
        self._path = GraderSettings().data / "runs" / name if resume is None else Path(resume)
        self._parcel: Parcel | None = None
        self._consistency = Consistency()

    def __enter__(self) -> Self:
        self._journal, self._undo = Journal(self._path), ExitStack()
        self._undo.enter_context(one_thread())
        if self._journal.count and self.progress:
            print(f"Resuming from the {self._journal.count:,} episodes in {self._path}", file=sys.stderr)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._undo.close()
        self._journal.close()
        if error and self._journal.count:
            error.add_note(
                f"The {self._journal.count:,} finished episodes are kept, and the same call resumes from them. "
                f"To keep them after you edit the task, set resume to {self._path}"
            )
        elif not self._is_kept:
            self._path.unlink(missing_ok=True)

    def play(
        self, arms: Sequence[Arm], seeds: Sequence[int], activity: str, keep_traces: bool = False
    ) -> list[list[Episode]]:
        """Return each arm's episodes, in the order of `seeds`. Raises `TaskError` if any episode fails."""
        keys = [f"{arm.digest} {arm.name} {keep_traces}" for arm in arms]
        found: list[dict[int, Episode]] = [{} for _ in arms]
        calls, check = [], self._consistency.check
        for at in range(0, len(seeds), self.task.batch):  # arms take turns, so that a robot's drift favours none
            batch = tuple(seeds[at : at + self.task.batch])
            for index, (arm, key) in enumerate(zip(arms, keys, strict=True)):
                if all((key, seed) in self._journal.earlier for seed in batch):
                    found[index] |= {seed: check(self._journal.earlier[key, seed], arm.name) for seed in batch}
                else:
                    calls.append(Call(index, arm.name, batch, keep_traces, FIRST_LIMIT))
        paces = [Pace() for _ in arms]
        play = self._play_here if self.jobs == 1 else self._play_in_workers
        fault = None
        with show_progress(activity, sum(map(len, found)), len(seeds), len(arms), self.progress) as advance:
            stream = play(arms, calls, paces)
            for played in stream:
                index = played.call.arm
                try:
                    found[index] |= {episode.seed: check(episode, arms[index].name) for episode in played.episodes}
                except TaskError as error:
                    fault = fault or error
                    calls.clear()  # no more are started, and those under way are kept
                    continue
                self._journal.add(keys[index], played.episodes)
                paces[index].add(played.seconds)
                advance(len(played.episodes))
        if fault:
            raise fault
        self._consistency.require_a_call(seeds[0], arms[0].name)
        return [[episodes[seed] for seed in seeds] for episodes in found]

    def _limited(self, calls: list[Call], paces: list[Pace]) -> Iterator[Call]:
        return (replace(call, limit=self.timeout or paces[call.arm].limit) for call in calls)

    def _play_here(self, arms: Sequence[Arm], calls: list[Call], paces: list[Pace]) -> Iterator[Played]:
        return (play_call(self.task, arms[call.arm].reranker, call) for call in self._limited(calls, paces))

    def _play_in_workers(self, arms: Sequence[Arm], calls: list[Call], paces: list[Pace]) -> Iterator[Played]:
        if not calls:
            return
        task = self._parcel = self._parcel or Parcel.of(self.task, self.task.source, "The task")
        parcels = [Parcel.of(arm.reranker, arm.code, f"The code of {arm.name}") for arm in arms]
        under_way: dict[Call, None] = {}

        def jobs() -> Iterator[Any]:
            for job in _grouped(self._limited(calls, paces), paces):
                under_way.update(dict.fromkeys(job))
                yield delayed(play_job)(task, {call.arm: parcels[call.arm] for call in job}, job)

        # Workers are reused from run to run, but not once the user's code or its surroundings have changed.
        setting = fingerprint(self._sources, sys.path, os.getcwd(), dict(os.environ))
        starting = {"initializer": start_worker, "initargs": (os.getpid(), setting)}
        parallel = Parallel(self.jobs, return_as="generator_unordered", batch_size=1, **starting)
        # A worker stops a call that is overdue. This limit is for one that cannot, being stuck in native code.
        parallel.timeout = (self.timeout or FIRST_LIMIT) + FIRST_LIMIT
        errors = []
        try:
            for played, error in parallel(jobs()):
                if error:
                    errors.append(error)
                    calls.clear()
                for each in played:
                    del under_way[each.call]
                    yield each
                parallel.timeout = max(call.limit for call in list(under_way) or [played[-1].call]) + LEAST_LIMIT
        except WorkersSilent:
            errors.append(_lost(list(under_way), overdue_message(next(iter(under_way)).limit)))
        except BrokenExecutor:
            errors.append(_lost(list(under_way), DIED))
        if errors:
            raise errors[0]


def _grouped(calls: Iterator[Call], paces: list[Pace]) -> Iterator[list[Call]]:
    job, seconds = [], 0.0
    for call in calls:
        job.append(call)
        seconds += paces[call.arm].expected
        if seconds >= JOB_SECONDS:
            yield job
            job, seconds = [], 0.0
    if job:
        yield job


def _lost(calls: list[Call], cause: str) -> TaskError:
    seeds = sorted({seed for call in calls for seed in call.seeds})
    if len(calls) == 1:
        return failure(seeds, calls[0].arm_name, cause)
    listed = ", ".join(map(str, seeds)) if len(seeds) <= 12 else f"{seeds[0]} to {seeds[-1]}"
    return TaskError(f"The task failed on one of the seeds {listed}. {cause} With one job, it plays one at a time.")
