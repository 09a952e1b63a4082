"""Plays episodes in one process, which is the caller's or a worker's."""

import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import torch
from threadpoolctl import threadpool_limits

from graders.closed_loop.playing.episode import Episode
from graders.closed_loop.playing.parcels import Parcel
from graders.closed_loop.playing.recorder import Recorder
from graders.closed_loop.task import Task, users_traceback
from resolvent.errors import TaskError
from resolvent.reranker import Reranker

DIED = "Its process died, by a crash or for lack of memory."


@dataclass(frozen=True)
class Call:
    """One call of the task: `seeds` under the arm with this index, within `limit` seconds."""

    arm: int
    arm_name: str
    seeds: tuple[int, ...]
    keeps_traces: bool
    limit: float


@dataclass(frozen=True)
class Played:
    call: Call
    episodes: list[Episode]
    seconds: float


class Overdue(BaseException):
    """Interrupts a task that has run too long. It is no `Exception`, so that the task's own handlers let it pass."""


def play_call(task: Task, arm: Reranker, call: Call) -> Played:
    """Raises `TaskError`, with the seed, the arm and the cause."""
    function, recorder = task.load(), Recorder(arm, call.seeds, task.is_batched, call.keeps_traces)
    began = time.perf_counter()
    try:
        with _time_limit(call.limit):
            returned = function(list(call.seeds) if task.is_batched else call.seeds[0], recorder)
        return Played(call, recorder.episodes(returned), time.perf_counter() - began)
    except Overdue as error:
        where = users_traceback(error).rpartition("\n")[0]
        raise failure(call.seeds, call.arm_name, f"{overdue_message(call.limit)} It was at:\n{where}") from None
    except (Exception, SystemExit) as error:
        seeds = call.seeds if recorder.faulty_seed is None else [recorder.faulty_seed]
        cause = str(recorder.fault or f"It raised an error.\n{users_traceback(error)}")
        raise failure(seeds, call.arm_name, cause) from error


def play_job(task: Parcel, arms: dict[int, Parcel], calls: list[Call]) -> tuple[list[Played], TaskError | None]:
    """Play `calls` in a worker. An error is returned, not raised, so that the episodes before it are kept."""
    played: list[Played] = []
    try:
        opened = task.open("task")
        opened.load()
        _use_one_thread(task.key)
        for call in calls:
            played.append(play_call(opened, arms[call.arm].open("arm"), call))
    except TaskError as error:
        return played, error
    return played, None


def start_worker(parent: int, setting: str) -> None:
    """Make this worker exit once `parent` is killed. joblib replaces its workers whenever `setting` changes."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.05)
        os._exit(1)

    if os.name == "posix":  # on Windows, a process keeps the id of a parent that has died
        threading.Thread(target=watch, daemon=True).start()


def failure(seeds: Sequence[int], arm_name: str, cause: str) -> TaskError:
    which = f"seed {seeds[0]}" if len(seeds) == 1 else f"the batch of seeds {seeds[0]} to {seeds[-1]}"
    return TaskError(f"The task failed on {which}, with {arm_name}. {cause}")


def overdue_message(limit: float) -> str:
    return f"It seems to hang, as it did not finish in {limit:.3g} s. If it needs longer, set the timeout."


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit torch and BLAS to one thread. Sums round differently with more, and results would depend on `jobs`."""
    threads = torch.get_num_threads()
    with threadpool_limits(1):
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)


@cache
def _use_one_thread(task_key: str) -> None:
    """Do as `one_thread` does for good, in a worker. It is done once for each task, as it takes milliseconds."""
    threadpool_limits(1)
    torch.set_num_threads(1)


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """Raise `Overdue` in the block after `seconds`. Only a Unix process's main thread can be interrupted so."""
    if not hasattr(signal, "setitimer") or threading.current_thread() is not threading.main_thread():
        yield
        return

    def interrupt(*_: object) -> None:
        raise Overdue

    began, handler = time.monotonic(), signal.signal(signal.SIGALRM, interrupt)
    callers_delay, callers_interval = signal.setitimer(signal.ITIMER_REAL, min(seconds, 1e8), 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler or signal.SIG_DFL)
        if callers_delay:
            signal.setitimer(
                signal.ITIMER_REAL, max(callers_delay - (time.monotonic() - began), 1e-3), callers_interval
            )
