"""The sandboxes that work on one job."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self, TypeVar

from graders.limits import Limits
from graders.verdict import Rejection, StageName
from sandbox.box import Box, Interrupted, Reply, Stopped
from sandbox.messages import Held, Hold, Message, Refused, Seal, Sealed, Train, Trained
from sandbox.supply import Supply

Result = TypeVar("Result")


class Crew:
    """Requests are started in the order they are made, each in whichever sandbox is free."""

    def __init__(self, supply: Supply, size: int, limits: Limits) -> None:
        self.size, self.log = size, ""
        self._supply, self._limits = supply, limits
        self._threads = ThreadPoolExecutor(size, "crew")
        self._own = threading.local()
        self._boxes: list[Box] = []
        self._lock = threading.Lock()
        self._dismissed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.dismiss()

    def seal(self, request: Seal) -> Sealed:
        """In a sandbox of its own, which is given nothing else."""
        box = self._take()
        try:
            return _ask(box, request, Sealed, self._limits.seal_seconds)
        finally:
            self.log = self.log or box.finish()
            self._supply.discard([box])

    def ask(self, request: Message, reply: type[Reply]) -> Future[Reply]:
        return self.later(lambda: _ask(self._box(), request, reply, self._limits.run_seconds))

    def train(self, features: Hold, request: Train) -> Future[Trained]:
        def run() -> Trained:
            if getattr(self._own, "held", None) is not features:
                _ask(self._box(), features, Held, self._limits.run_seconds)
                self._own.held = features
            return _ask(self._box(), request, Trained, self._limits.run_seconds)

        return self.later(run)

    def later(self, work: Callable[[], Result]) -> Future[Result]:
        """Do `work` when one of the crew's turns is free, so that no more than `size` cores are ever busy."""
        with self._lock:
            if self._dismissed:
                raise Interrupted
            return self._threads.submit(work)

    def dismiss(self) -> None:
        """Kill every sandbox. Whoever waits for one gets `Interrupted`."""
        with self._lock:
            if self._dismissed:
                return
            self._dismissed = True
            self._threads.shutdown(wait=False)
        self._supply.discard(self._boxes)

    def _box(self) -> Box:
        if not hasattr(self._own, "box"):
            self._own.box = self._take()
        return self._own.box

    def _take(self) -> Box:
        if self._dismissed:
            raise Interrupted
        box = self._supply.take()
        with self._lock:
            if not self._dismissed:
                self._boxes.append(box)
                return box
        box.close()
        raise Interrupted


def _ask(box: Box, request: Message, reply: type[Reply], seconds: float) -> Reply:
    try:
        answer = box.ask(request, reply, seconds)
    except Stopped as stopped:
        raise Rejection(_stage_of(request, stopped), stopped.code, stopped.reason) from None
    if isinstance(answer, Refused):
        raise Rejection(answer.stage, answer.code, answer.reason)
    return answer


def _stage_of(request: Message, stopped: Stopped) -> StageName:
    if stopped.code == "bad_reply":
        return "seal"
    if isinstance(request, Seal):
        return "isolation"
    return "budget" if stopped.code == "time_limit" else "seal"
