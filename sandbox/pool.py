"""Choose a backend, and keep sandboxes warm so that no job waits for torch to be imported."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Protocol

from resolvent.errors import HostBusy, SandboxError
from sandbox.box import Sandbox
from sandbox.link import Link
from sandbox.meter import shortage_as_host_busy
from sandbox.parent import Files, Parent, ParentOptions, needs_torch


class Backend(Protocol):
    """A way to start sandboxes. To add one, list it in `BACKENDS`."""

    name: str

    def start(self) -> Link:
        """Start a sandbox for sealed submissions, without waiting for it to be ready. Raises `SandboxError`."""

    def new_parent(self, options: ParentOptions) -> Parent:
        """Return a parent of other sandboxes than those of `start`. The caller closes it."""

    def sweep(self) -> None:
        """Remove the sandboxes that a dead worker left behind."""

    def close(self) -> None:
        """Free the backend's own resources."""


def _local(image: str, runtime: str | None) -> Backend:
    from sandbox.backends.local import LocalBackend

    return LocalBackend()


def _docker(image: str, runtime: str | None) -> Backend:
    from sandbox.backends.docker import DockerBackend

    return DockerBackend(image, runtime)


# In order of preference. Each is imported only when it is tried.
BACKENDS: dict[str, Callable[[str, str | None], Backend]] = {"local": _local, "docker": _docker}


def open_backend(name: str | None, image: str, runtime: str | None) -> Backend:
    """Return the named backend, or else the first that works here. Raises `SandboxError` with every cause."""
    causes = []
    for each in [name] if name else BACKENDS:
        try:
            with shortage_as_host_busy():
                return BACKENDS[each](image, runtime)
        except HostBusy:
            raise
        except SandboxError as error:
            causes.append(str(error))
    raise SandboxError(" ".join([*causes, "Nothing is graded without a sandbox."]))


class WarmPool:
    """Hands out sandboxes that have never been used. Open submissions may also import the operator's `packages`."""

    def __init__(self, backend: Backend, packages: Iterable[str] = ()) -> None:
        self.backend, self._packages = backend, tuple(packages)
        self._open_parents: dict[ParentOptions, Parent] = {}
        self._waiting: deque[Future[Sandbox]] = deque()
        self._lock = threading.Lock()
        self._chores = ThreadPoolExecutor(4, "sandbox-pool")

    def stock(self, count: int) -> None:
        """Start warming sandboxes until `count` are waiting."""
        with self._lock:
            while len(self._waiting) < count:
                self._waiting.append(self._chores.submit(self._start))

    def wait_until_warm(self) -> None:
        """Wait until every waiting sandbox is ready. Raises `SandboxError` if one of them cannot start."""
        with self._lock:
            waiting = list(self._waiting)
        for starting in waiting:
            starting.result().wait_until_ready()

    def take(self) -> Sandbox:
        """Return a waiting sandbox that is still alive, or else start one. Raises `SandboxError`."""
        while True:
            with self._lock:
                if not self._waiting:
                    break
                starting = self._waiting.popleft()
            with suppress(SandboxError):
                if (box := starting.result()).is_alive():
                    return box
                box.close()
        return self._start()

    def open_parent(self, files: Files) -> Parent:
        """Return the parent that suits an open submission's files. None is started until one is needed."""
        options = ParentOptions("open", needs_torch(files), self._packages)
        with self._lock, shortage_as_host_busy():
            if options not in self._open_parents:
                self._open_parents[options] = self.backend.new_parent(options)
            return self._open_parents[options]

    def discard(self, boxes: Iterable[Sandbox]) -> None:
        """Kill the sandboxes now, and wait for their end in the background."""
        for box in boxes:
            box.interrupt()
            self._chores.submit(box.close)

    def close(self) -> None:
        """Remove every sandbox. This gives no work to other threads, so it can run while Python exits."""
        with self._lock:
            waiting, self._waiting = self._waiting, deque()
        boxes = [each.result() for each in waiting if not each.cancel() and each.exception() is None]
        for box in boxes:
            box.interrupt()  # all first, so that they end side by side
        for box in boxes:
            box.close()
        self._chores.shutdown()
        for parent in self._open_parents.values():
            parent.close()
        self.backend.close()

    def _start(self) -> Sandbox:
        with shortage_as_host_busy():
            return Sandbox(self.backend.start())
