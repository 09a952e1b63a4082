"""Charge a request for the time that it uses, and never for time that the host withholds."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from resolvent.errors import Cancelled, HostBusy, SubmissionError, WorkStopped
from sandbox.reports import Report

# A sandbox that gets less than LEAST_SECONDS of every STALL_SECONDS is given up, through no fault of its own.
STALL_SECONDS = 60.0
LEAST_SECONDS = 1.0
# A turn of the host's waiting loop that takes longer than this means that the host itself was not running.
LONGEST_TURN_SECONDS = 0.25
SHORTAGES = {errno.EMFILE, errno.ENFILE, errno.ETOOMANYREFS, errno.ENOBUFS, errno.ENOMEM, errno.EAGAIN}
SHORTAGES |= {errno.ENOSPC, errno.EDQUOT}  # a full disk


class TimeMeter:
    """Adds up one request's CPU time and sleep. On an idle host, their sum is the time on the wall clock.

    Waiting for a core or a disk is free, and so is being stopped or frozen. Sleep counts only while the host is
    listening, because a program also sleeps when a paused host does not read its reply.
    """

    def __init__(self, limit: float, stall_seconds: float) -> None:
        self._limit, self._stall_seconds = limit, stall_seconds
        self._first_cpu: float | None = None
        self._cpu = self.asleep = 0.0
        self._listened = self._listened_at_report = 0.0
        self._listened_at_progress = self._charged_at_progress = 0.0

    def record(self, elapsed: float, reports: Sequence[Report]) -> None:
        """Account for one turn of the waiting loop, which took `elapsed` seconds and received `reports`.

        Raises `WorkStopped` once the limit is spent, and `HostBusy` if the sandbox is getting almost no time.
        """
        self._listened += min(elapsed, LONGEST_TURN_SECONDS)
        if reports:
            self._charge(reports)
        charged = self._cpu + self.asleep
        if charged > self._limit:
            raise WorkStopped(
                "time_limit",
                f"It ran past the time limit of {self._limit:g} s, with {self._cpu:.1f} s of CPU time and "
                f"{self.asleep:.1f} s asleep.",
            )
        if charged >= self._charged_at_progress + LEAST_SECONDS:
            self._listened_at_progress, self._charged_at_progress = self._listened, charged
        elif self._listened > self._listened_at_progress + self._stall_seconds:
            raise HostBusy(
                f"The machine is overloaded or the sandbox is paused: it ran for less than {LEAST_SECONDS:g} s in "
                f"{self._stall_seconds:g} s."
            )

    def _charge(self, reports: Sequence[Report]) -> None:
        if self._first_cpu is None:  # the first report also covers time from before the request
            self._first_cpu = reports[0].cpu_seconds
        self._cpu = reports[-1].cpu_seconds - self._first_cpu
        asleep = sum(report.asleep_seconds for report in reports)
        self.asleep += min(asleep, self._listened - self._listened_at_report)
        self._listened_at_report = self._listened


@contextmanager
def shortage_as_host_busy() -> Iterator[None]:
    """Raise `HostBusy` for any error that was caused by a lack of file descriptors, processes, memory or disk space."""
    try:
        yield
    except (HostBusy, SubmissionError, Cancelled):
        raise
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None:  # libraries wrap the operating system's error in their own
            if isinstance(cause, OSError) and cause.errno in SHORTAGES:
                raise HostBusy(f"The machine has run short of resources ({cause.strerror}).") from error
            cause = cause.__cause__ or cause.__context__
        raise
