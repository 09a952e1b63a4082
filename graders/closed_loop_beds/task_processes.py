"""The processes that play beds' tasks for this one. They are kept from one verdict to the next."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from multiprocessing.connection import Connection

import cloudpickle
import numpy as np

from graders.closed_loop.playing.calls import DIED, failure, overdue_message
from graders.closed_loop.playing.episode import Episode
from graders.closed_loop.record import TIME_LIMIT
from graders.closed_loop_beds import task_server
from graders.closed_loop_beds.interleaving import ScoreFeatures
from graders.closed_loop_beds.task_server import IDLE_SECONDS, Request
from resolvent.errors import Cancelled, TaskError

POLL_SECONDS = 0.1
PROGRAM = f"import sys; from {task_server.__name__} import serve; serve(int(sys.argv[1]))"


@dataclass(frozen=True)
class PickledTask:
    key: object  # equal for equal tasks
    content: bytes


class TaskProcess:
    """One process, which is replaced after any fault and for any other task. Call `play` only through `thread`."""

    _connection: Connection

    def __init__(self) -> None:
        self.thread = ThreadPoolExecutor(1, "task-process")
        self._process: subprocess.Popen[bytes] | None = None
        self._key: object = None
        self._last_used = 0.0

    def play(
        self, task: PickledTask, request: Request, score: ScoreFeatures | None, is_stopped: Callable[[], bool]
    ) -> list[Episode]:
        """Return the episodes. Raises `TaskError`, whatever `score` raises, and `Cancelled` once `is_stopped()`."""
        if is_stopped():
            raise Cancelled
        try:
            if not self._is_ready(task):
                self._start(task)
            self._send(request)
            while isinstance(message := self._receive(request, is_stopped), np.ndarray):
                assert score is not None
                self._send(score(message))
            if isinstance(message, TaskError):
                raise message
        except BaseException:
            self._kill()
            raise
        self._last_used = time.monotonic()
        return message

    def _is_ready(self, task: PickledTask) -> bool:
        is_alive = self._process is not None and self._process.poll() is None
        return is_alive and self._key == task.key and time.monotonic() - self._last_used < IDLE_SECONDS / 2

    def _start(self, task: PickledTask) -> None:
        self._kill()
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", PROGRAM, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=2,  # what a task prints must not get into a command's result
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
            self._connection, self._key = Connection(ours.detach()), task.key
        self._send(task.content)

    def _kill(self) -> None:
        if self._process:
            if self._process.poll() is None:
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._connection.close()
            self._process = None

    def _send(self, message: object) -> None:
        with suppress(ConnectionError):  # it has ended, and the next `_receive` says why
            self._connection.send_bytes(cloudpickle.dumps(message))

    def _receive(self, request: Request, is_stopped: Callable[[], bool]) -> np.ndarray | list[Episode] | TaskError:
        deadline = time.monotonic() + TIME_LIMIT
        while not is_stopped():
            if self._connection.poll(POLL_SECONDS):
                try:
                    return self._connection.recv()
                except (EOFError, ConnectionError):
                    return failure(request.seeds, request.arm_name, DIED)
            if time.monotonic() > deadline:
                return failure(request.seeds, request.arm_name, overdue_message(TIME_LIMIT))
        raise Cancelled


@cache
def task_process(place: int) -> TaskProcess:
    """Return the process at this place. It starts when it is first used."""
    return TaskProcess()


os.register_at_fork(after_in_child=task_process.cache_clear)
