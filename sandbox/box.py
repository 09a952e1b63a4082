"""The host's end of one sandbox. It sends requests, enforces the limits, and decides whose fault a failure is."""

import threading
import time
from contextlib import suppress
from typing import TypeVar

import msgspec

from resolvent.errors import Cancelled, HostBusy, SandboxError, WorkStopped
from sandbox.environment import inside_digest
from sandbox.link import POLL_SECONDS, Link
from sandbox.messages import LENGTH, START_MARK, Message, Ready, Refused, Unready, frame
from sandbox.meter import STALL_SECONDS, TimeMeter
from sandbox.reports import LogSplitter, Report

MAX_LOG_BYTES = 1 << 20
MAX_REPLY_BYTES = 64 << 20
START_SECONDS = 180.0
STOP_SECONDS = 10.0
# Linux's SIGHUP, SIGINT, SIGKILL and SIGTERM. The host may be Windows, whose `signal` module lacks two of them.
KILLS = (1, 2, 9, 15)

Reply = TypeVar("Reply", bound=Message)


class Sandbox:
    """One sandbox, which answers one request at a time. Close it after use."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._replies, self._log = bytearray(), bytearray()
        self._splitter = LogSplitter()
        self._exit_status: int | None = None
        self._cpu_seconds = self._asleep_seconds = 0.0
        self._started = self._ready = self._gone = self._released = False
        self._stopped: WorkStopped | HostBusy | None = None
        self._closing = threading.Event()
        self._turn = threading.RLock()

    def __enter__(self) -> "Sandbox":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def log(self) -> str:
        """What the program has printed so far."""
        return self._log[:MAX_LOG_BYTES].decode(errors="replace")

    @property
    def seconds_used(self) -> float:
        """The program's CPU time so far, and its sleep during requests. It is complete after `finish`."""
        return self._cpu_seconds + self._asleep_seconds

    def wait_until_ready(self) -> None:
        """Wait until the sandbox is confined. No untrusted code has run yet, so any failure is a `SandboxError`."""
        with self._turn:
            if self._ready:
                return
            try:
                greeting = self._exchange(b"", Ready | Unready, TimeMeter(START_SECONDS, START_SECONDS))
            except HostBusy:
                raise
            except (WorkStopped, SandboxError) as error:
                raise SandboxError(f"The sandbox did not start. {error} {self.log[-1000:]}".strip()) from None
            if isinstance(greeting, Unready):
                raise SandboxError(f"The sandbox cannot confine itself: {greeting.cause}")
            if not isinstance(greeting, Ready) or greeting.code != inside_digest():
                raise SandboxError(
                    "The sandbox holds another version of daedalus. Restart daedalus; for docker, first rebuild the "
                    "image with `daedalus build-image`."
                )
            self._ready = True

    def is_alive(self) -> bool:
        """Whether the sandbox can still take a request."""
        with self._turn:
            self._catch_up()
            return not (self._gone or self._released or self._stopped) and self._exit_status is None

    def ask(self, request: Message, reply: type[Reply], seconds: float) -> Reply | Refused:
        """Send `request` and return its reply. The program may compute and sleep for `seconds` in all.

        Raises `WorkStopped` if the program passes a limit or crashes, `HostBusy` if the machine gives it almost no
        time, `SandboxError` if it is killed from outside, and `Cancelled` after `interrupt`.
        """
        with self._turn:
            self.wait_until_ready()
            if self._stopped:
                raise self._stopped
            if self._closing.is_set():
                raise Cancelled
            self._catch_up()
            meter = TimeMeter(seconds, STALL_SECONDS)
            try:
                return self._exchange(frame(request), reply | Refused, meter)  # type: ignore[return-value]
            except (WorkStopped, HostBusy) as stopped:
                self._stopped = stopped
                self.finish()
                raise
            finally:
                self._asleep_seconds += meter.asleep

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
            while not (self._gone or self._released) and self._exit_status is None and time.monotonic() < deadline:
                self._receive(POLL_SECONDS)
            return self.log

    def close(self) -> None:
        """Kill the sandbox and wait until it is gone."""
        self.finish()
        with self._turn:
            if not self._released:
                self._released = True
                self._link.release()

    def _exchange(self, request: bytes | bytearray, expected: object, meter: TimeMeter) -> Message:
        unsent, reports = memoryview(request), list[Report]()
        turn_began = time.monotonic()
        while (content := self._take_frame()) is None:
            if self._closing.is_set():
                raise Cancelled
            if self._gone:
                raise self._cause_of_death()
            now = time.monotonic()
            meter.record(now - turn_began, reports)
            turn_began = now
            if unsent:
                unsent = unsent[self._send(unsent) :]
            reports = self._receive(0 if unsent else POLL_SECONDS)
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

    def _send(self, data: memoryview) -> int:
        """Return how many bytes of `data` no longer need to be sent."""
        try:
            return self._link.send(data, POLL_SECONDS)
        except TimeoutError:
            return 0
        except OSError:  # the sandbox has gone, and the rest of its log will tell why
            return len(data)

    def _receive(self, seconds: float) -> list[Report]:
        """Store what has come of the replies and the output, and return the supervisor's new reports."""
        try:
            received = self._link.receive(seconds)
        except OSError:
            received = None
        if received is None:
            self._gone = True
            return []
        if len(self._replies) <= MAX_REPLY_BYTES:
            self._replies += received[0]
        output, reports = self._splitter.feed(received[1])
        self._log += output
        if not self._started and START_MARK in self._log:
            self._started, self._log = True, self._log.partition(START_MARK)[2]
        del self._log[MAX_LOG_BYTES + 1 :]
        for report in reports:
            self._cpu_seconds = report.cpu_seconds
            if report.exit_status is not None:
                self._exit_status = report.exit_status
        return reports

    def _catch_up(self) -> None:
        """Read the reports that piled up while the sandbox was idle, so that no request is charged for them."""
        while not (self._gone or self._released) and self._receive(0):
            pass

    def _cause_of_death(self) -> Exception:
        status = self._exit_status
        # Code inside can send no signal, and runs out of address space before it runs out of memory.
        if status is None or -status in KILLS:
            return SandboxError("The sandbox was killed from outside.")
        ending = f"signal {-status}" if status < 0 else f"exit status {status}"
        return WorkStopped("crashed", f"Its process ended, with {ending}, before the work was done.")
