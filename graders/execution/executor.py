"""The sandboxes that work on one job."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self, TypeVar

from graders.limits import Limits
from graders.verdict import StageName
from resolvent.errors import Cancelled, Rejection, WorkStopped
from sandbox.box import Reply, Sandbox
from sandbox.messages import Held, Hold, Message, Refused, Seal, Sealed, Train, Trained
from sandbox.pool import WarmPool

Result = TypeVar("Result")


class SandboxExecutor:
    """Runs requests in up to `size` sandboxes, in the order that they are made, each in whichever sandbox is free.

    A request fails with `Rejection` if the submission is at fault, and with `SandboxError` if we or the machine are.
    """

    def __init__(self, pool: WarmPool, size: int, limits: Limits) -> None:
        self.size, self.log = size, ""
        self._pool, self._limits = pool, limits
        self._threads = ThreadPoolExecutor(size, "sandbox-executor")
        self._own = threading.local()
        self._boxes: list[Sandbox] = []
        self._lock = threading.Lock()
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def seal(self, request: Seal) -> Sealed:
        """Trace a submission in a sandbox of its own, which is given nothing else. Raises `Rejection`."""
        box = self._take()
        try:
            return _ask(box, request, Sealed, self._limits.seal_seconds)
        finally:
            self.log = self.log or box.finish()
            self._pool.discard([box])

    def ask(self, request: Message, reply: type[Reply]) -> Future[Reply]:
        return self.submit(lambda: _ask(self._box(), request, reply, self._limits.run_seconds))

    def train(self, features: Hold, request: Train) -> Future[Trained]:
        """Queue a training run. One that is longer than the recipe's has a time limit that is longer in proportion."""
        seconds = self._limits.run_seconds * request.schedule.steps / request.recipe_steps

        def run() -> Trained:
            if getattr(self._own, "held", None) is not features:
                _ask(self._box(), features, Held, self._limits.run_seconds)
                self._own.held = features
            return _ask(self._box(), request, Trained, seconds)

        return self.submit(run)

    def submit(self, work: Callable[[], Result]) -> Future[Result]:
        """Do `work` when one of the executor's threads is free, so that no more than `size` cores are ever busy."""
        with self._lock:
            if self._closed:
                raise Cancelled
            return self._threads.submit(work)

    def close(self) -> None:
        """Kill every sandbox. Whoever waits for one gets `Cancelled`."""
        with self._lock:
            if self._closed:
                return
            self._closed = True
            self._threads.shutdown(wait=False)
        self._pool.discard(self._boxes)

    def _box(self) -> Sandbox:
        if not hasattr(self._own, "box"):
            self._own.box = self._take()
        return self._own.box

    def _take(self) -> Sandbox:
        if self._closed:
            raise Cancelled
        box = self._pool.take()
        with self._lock:
            if not self._closed:
                self._boxes.append(box)
                return box
        box.close()
        raise Cancelled


def _ask(box: Sandbox, request: Message, reply: type[Reply], seconds: float) -> Reply:
    try:
        answer = box.ask(request, reply, seconds)
    except WorkStopped as stopped:
        raise Rejection(_stage_of(request, stopped), stopped.code, stopped.reason) from None
    if isinstance(answer, Refused):
        raise Rejection(answer.stage, answer.code, answer.reason)
    return answer


def _stage_of(request: Message, stopped: WorkStopped) -> StageName:
    if stopped.code == "bad_reply":
        return "seal"
    if isinstance(request, Seal):
        return "isolation"
    return "budget" if stopped.code == "time_limit" else "seal"
