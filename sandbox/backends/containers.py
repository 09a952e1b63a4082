"""The docker backend's lasting containers. Each holds a warm parent, and runs one forked sandbox at a time.

Sandboxes that work side by side are in different containers, so they share no memory limit and no view of /proc.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

import msgspec

from sandbox.backends.relay_frames import HEADER, Kind
from sandbox.box import STOP_SECONDS
from sandbox.link import POLL_SECONDS, Link, send_all
from sandbox.parent import Files

CHUNK_BYTES = 1 << 20
LAUNCH_SECONDS = 2.0  # about what a new container takes to warm up, and so the longest that is worth waiting for one


class ContainerParent:
    """Hands out idle containers, and calls `launch` for another when all are busy."""

    def __init__(self, launch: Callable[[], Link]) -> None:
        self._launch = launch
        self._idle: list[_Container] = []
        self._busy: set[_Container] = set()
        self._changed = threading.Condition()
        self._closed = False

    def start(self, files: Files | None = None) -> "RelayedLink":
        container = self._take()
        container.start_sandbox(files)
        with self._changed:
            self._busy.add(container)
        return RelayedLink(container, self._give_back)

    def close(self) -> None:
        with self._changed:
            self._closed, idle, self._idle = True, self._idle, []
        for container in idle:
            container.stop()  # all first, so that they end side by side
        for container in idle:
            container.close()

    def _take(self) -> "_Container":
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._idle or not self._will_free_one(), LAUNCH_SECONDS)
                if not self._idle:
                    break
                container = self._idle.pop()
            if container.receive(0) is not None:
                return container
            container.close()
        return _Container(self._launch())

    def _will_free_one(self) -> bool:
        return any(container.is_hung_up for container in self._busy)

    def _give_back(self, container: "_Container", is_empty: bool) -> None:
        with self._changed:
            self._busy.remove(container)
            self._changed.notify_all()
            if is_empty and not self._closed:
                self._idle.append(container)
                return
        container.close()


class RelayedLink:
    """The streams to one sandbox in a container."""

    def __init__(self, container: "_Container", give_back: Callable[["_Container", bool], None]) -> None:
        self._container, self._give_back = container, give_back
        self._lock = threading.Lock()
        self._hung_up = self._ended = self._lost = False

    def send(self, data: memoryview, seconds: float) -> int:
        for start in range(0, len(data), CHUNK_BYTES):
            self._container.post(Kind.REQUEST, data[start : start + CHUNK_BYTES])
        return len(data)

    def receive(self, seconds: float) -> tuple[bytes, bytes] | None:
        if self._ended or self._lost:
            return None
        if (frames := self._container.receive(seconds)) is None:
            self._lost = True
            return None
        self._ended = any(kind == Kind.ENDED for kind, _ in frames)
        replies, log = (b"".join(data for kind, data in frames if kind == each) for each in (Kind.REPLY, Kind.LOG))
        return replies, log

    def hang_up(self) -> None:
        with self._lock:  # only once, or a late call could reach the container's next sandbox
            if not self._hung_up:
                self._hung_up = True
                self._container.hang_up_sandbox()

    def release(self) -> None:
        """Keep the container for the next sandbox, but only if this one is known to have ended."""
        self.hang_up()
        deadline = time.monotonic() + STOP_SECONDS
        # A container that is still warming up is removed, since its sandbox would end only after that.
        while self.receive(POLL_SECONDS) is not None and self._container.is_warm and time.monotonic() < deadline:
            pass
        self._give_back(self._container, self._ended)


class _Container:
    """Frames to and from `sandbox.inside.process.relay`. A thread sends them, so that posting one never waits."""

    def __init__(self, link: Link) -> None:
        self.is_warm = self.is_hung_up = False
        self._files: Files | None = None
        self._link, self._received = link, bytearray()
        self._outbox: SimpleQueue[tuple[Kind, bytes | memoryview] | None] = SimpleQueue()
        threading.Thread(target=self._send_all, name="sandbox-relay", daemon=True).start()

    def start_sandbox(self, files: Files | None) -> None:
        if files is not self._files:
            self._files = files
            self.post(Kind.FILES, msgspec.msgpack.encode(files))
        self.is_hung_up = False
        self.post(Kind.START)

    def hang_up_sandbox(self) -> None:
        self.is_hung_up = True
        self.post(Kind.HANG_UP)

    def post(self, kind: Kind, data: bytes | memoryview = b"") -> None:
        self._outbox.put((kind, data))

    def receive(self, seconds: float) -> list[tuple[int, bytes]] | None:
        """Return the whole frames that arrive within `seconds`, or None if the container has gone."""
        try:
            received = self._link.receive(seconds)
        except OSError:
            return None
        if received is None:
            return None
        self._received += received[0]
        frames: list[tuple[int, bytes]] = [(Kind.LOG, received[1])]  # the relay prints only if it fails
        while len(self._received) >= HEADER.size:
            self.is_warm = True
            kind, length = HEADER.unpack_from(self._received)
            if len(self._received) < (end := HEADER.size + length):
                break
            frames.append((kind, bytes(self._received[HEADER.size : end])))
            del self._received[:end]
        return frames

    def stop(self) -> None:
        """End the relay's input, which ends the container. This does not wait."""
        with suppress(OSError):
            self._link.hang_up()

    def close(self) -> None:
        self._outbox.put(None)
        self._link.release()

    def _send_all(self) -> None:
        with suppress(OSError):  # the container has gone, which its reader will find
            for kind, data in iter(self._outbox.get, None):
                send_all(self._link, HEADER.pack(kind, len(data)) + data)
