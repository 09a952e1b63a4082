"""The host's end of one sandbox: requests under limits on time, output and size, and whose fault a failure is."""

import signal
import threading
import time
from contextlib import suppress
from typing import Protocol, TypeVar

import msgspec

from resolvent.errors import Cancelled, SandboxError, WorkStopped
from sandbox.environment import inside_digest
from sandbox.messages import EXIT_MARK, LENGTH, START_MARK, Message, Ready, Refused, Unready, frame

MAX_LOG_BYTES = 1 << 20
MAX_REPLY_BYTES = 64 << 20
START_SECONDS = 180.0
STOP_SECONDS = 10.0
POLL_SECONDS = 0.1

Reply = TypeVar("Reply", bound=Message)


class Link(Protocol):
    """A backend's streams to one sandbox."""

    def send(self, data: bytearray, seconds: float) -> None: ...

    def receive(self, seconds: float) -> tuple[bytes, bytes] | None:
        """What has come of the replies and of the log, waiting at most `seconds`. None once the sandbox is gone."""

    def hang_up(self) -> None:
        """End the input, at which the supervisor kills the program."""

    def release(self) -> None:
        """Leave nothing behind."""


class Backend(Protocol):
    name: str

    def start(self) -> Link:
        """A new sandbox, which goes on warming up after this returns."""

    def sweep(self) -> None:
        """Remove what a dead worker left."""

    def close(self) -> None: ...


class Sandbox:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._replies, self._log = bytearray(), bytearray()
        self._started = self._ready = self._gone = self._released = False
        self._stopped: WorkStopped | None = None
        self._closing = threading.Event()
        self._turn = threading.RLock()

    def __enter__(self) -> "Sandbox":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def log(self) -> str:
        printed, mark, status = self._log.rpartition(EXIT_MARK)
        return (printed if mark else status)[:MAX_LOG_BYTES].decode(errors="replace")

    def wait_until_ready(self) -> None:
        """No untrusted code has run yet, so every failure here is ours."""
        with self._turn:
            if self._ready:
                return
            try:
                greeting = self._next(Ready | Unready, START_SECONDS)
            except (WorkStopped, SandboxError) as error:
                raise SandboxError(f"The sandbox did not start. {error} {self.log[-1000:]}") from None
            if isinstance(greeting, Unready):
                raise SandboxError(f"The sandbox cannot confine itself: {greeting.cause}")
            if not isinstance(greeting, Ready) or greeting.code != inside_digest():
                raise SandboxError(
                    "The sandbox holds another version of daedalus. Restart daedalus; for docker, first rebuild the "
                    "image with `docker build --target sandbox -t daedalus-sandbox .`"
                )
            self._ready = True

    def is_alive(self) -> bool:
        with self._turn:
            while not self._gone and not self._released and self._pump(0):
                pass
            return not self._gone and not self._released

    def ask(self, request: Message, reply: type[Reply], seconds: float) -> Reply | Refused:
        with self._turn:
            self.wait_until_ready()
            if self._stopped:
                raise self._stopped
            if self._closing.is_set():
                raise Cancelled
            with suppress(OSError):  # reading on tells why
                self._link.send(frame(request), seconds)
            try:
                return self._next(reply | Refused, seconds)  # type: ignore[return-value]
            except WorkStopped as stopped:
                self._stopped = stopped
                self.finish()
                raise

    def interrupt(self) -> None:
        """Have the program killed, without waiting. Any thread may call this."""
        self._closing.set()
        with suppress(OSError):
            self._link.hang_up()

    def finish(self) -> str:
        """Kill the program, and return all that it printed."""
        self.interrupt()
        with self._turn:
            deadline = time.monotonic() + (STOP_SECONDS if self._ready else 0)
            while not (self._gone or self._released or self._status() is not None) and time.monotonic() < deadline:
                self._pump(POLL_SECONDS)
            return self.log

    def close(self) -> None:
        """Kill the sandbox and wait until it is gone."""
        self.finish()
        with self._turn:
            if not self._released:
                self._released = True
                self._link.release()

    def _next(self, expected: object, seconds: float) -> Message:
        deadline = time.monotonic() + seconds
        while (content := self._take_frame()) is None:
            if self._closing.is_set():
                raise Cancelled
            if self._gone:
                raise self._cause_of_death()
            if time.monotonic() > deadline:
                raise WorkStopped("time_limit", f"It ran past the time limit of {seconds:g} s.")
            self._pump(POLL_SECONDS)
            if len(self._log) > MAX_LOG_BYTES:
                raise WorkStopped(
                    "output_limit", f"It printed more than the output limit of {MAX_LOG_BYTES >> 20} MiB."
                )
        try:
            return msgspec.msgpack.decode(content, type=expected)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise WorkStopped("bad_reply", f"Its sandbox's reply was not in our format ({error!s:.200}).") from None

    def _take_frame(self) -> bytes | None:
        if len(self._replies) < LENGTH.size:
            return None
        end = LENGTH.size + LENGTH.unpack_from(self._replies)[0]
        if end > MAX_REPLY_BYTES:
            raise WorkStopped(
                "bad_reply", f"Its sandbox's reply was over the size limit of {MAX_REPLY_BYTES >> 20} MiB."
            )
        if len(self._replies) < end:
            return None
        content = bytes(self._replies[LENGTH.size : end])
        del self._replies[:end]
        return content

    def _pump(self, seconds: float) -> bool:
        """Whether anything came."""
        try:
            received = self._link.receive(seconds)
        except OSError:
            received = None
        if received is None:
            self._gone = True
            return False
        if len(self._replies) <= MAX_REPLY_BYTES:
            self._replies += received[0]
        self._log += received[1]
        if not self._started and START_MARK in self._log:
            self._started, self._log = True, self._log.partition(START_MARK)[2]
        del self._log[MAX_LOG_BYTES + 1 : -64]  # the end is kept for the supervisor's report
        return any(received)

    def _status(self) -> int | None:
        """The program's exit status, if the log so far ends with the supervisor's report."""
        _, mark, tail = self._log[-len(EXIT_MARK) - 4 :].rpartition(EXIT_MARK)
        return int(tail) if mark and tail.removeprefix(b"-").isdigit() else None

    def _cause_of_death(self) -> Exception:
        status = self._status()
        # Code inside can send no signal, and runs out of address space before it runs out of memory.
        if status is None or -status in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            return SandboxError("The sandbox was killed from outside.")
        ending = f"signal {-status}" if status < 0 else f"exit status {status}"
        return WorkStopped("crashed", f"Its process ended, with {ending}, before the work was done.")
