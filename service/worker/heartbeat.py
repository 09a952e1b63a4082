"""A worker's second thread: it renews the lease, stores progress, and notices a cancel or a hang."""

import math
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import structlog
from sqlmodel import Session

from service.settings import Settings
from service.store import queue, results, workers
from service.store.database import Database, describe_outage, now
from service.store.results import FailedTry
from service.store.tables import Presence
from service.worker.jobs import Attempt

LOOK_SECONDS = 0.2
BEATS_PER_LEASE = 4
BUSY_BEAT_SECONDS = 1  # a beat is also how a worker hears of a cancel
HOST = socket.gethostname()

log = structlog.get_logger()


class Heartbeat:
    """The grading thread sets `attempt`, `activity`, `fault` and `missing_beds`, and this thread stores them."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self.name = f"{HOST}-{queue.new_id()[:6]}"
        self.attempt: Attempt | None = None
        self.activity: str | None = "starting a worker"
        self.fault: str | None = None
        self.missing_beds: list[str] = []
        self._settings, self._database = settings, database
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="heartbeat", daemon=True)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *raised: object) -> None:
        self._stopped.set()
        self._thread.join()

    def report(self, activity: str) -> None:
        """Say what the worker is preparing, in its log and to those whose jobs wait."""
        self.activity = activity
        log.info(activity)

    @contextmanager
    def preparing(self) -> Iterator[None]:
        """Clear the reported activity at the end."""
        try:
            yield
        finally:
            self.activity = None

    def _run(self) -> None:
        stored, last_beat, next_beat = None, time.monotonic(), 0.0
        while not self._stopped.wait(LOOK_SECONDS if stored else 0):
            attempt = self.attempt
            news = (attempt and attempt.report, self.activity, self.fault, self.missing_beds)
            if news != stored or time.monotonic() >= next_beat:
                is_written = self._write(partial(self._beat, attempt))
                if attempt and is_written:  # a longer gap between beats means that this process was paused
                    attempt.seconds += min(time.monotonic() - max(last_beat, attempt.began), 2 * BUSY_BEAT_SECONDS)
                is_calm = is_written and attempt is None
                pause = min(self._settings.lease_seconds / BEATS_PER_LEASE, math.inf if is_calm else BUSY_BEAT_SECONDS)
                stored, last_beat, next_beat = news, time.monotonic(), time.monotonic() + pause
        self._write(partial(workers.withdraw, worker=self.name))

    def _write(self, change: Callable[[Session], None]) -> bool:
        try:
            with self._database.writing() as session:
                change(session)
        except Exception as error:  # whatever it was, this thread must outlive it
            log.warning("missed a heartbeat", cause=describe_outage(error))
            return False
        return True

    def _beat(self, attempt: Attempt | None, session: Session) -> None:
        expires_at = now(session) + self._settings.lease_seconds
        presence = Presence(
            worker=self.name,
            host=HOST,
            expires_at=expires_at,
            activity=self.activity,
            fault=self.fault,
            missing_beds=" ".join(self.missing_beds),
        )
        workers.announce(session, presence)
        if attempt is None:
            return
        job = queue.still_held(session, attempt.job)
        if job is None:
            attempt.cancel.set()
        elif attempt.seconds > self._settings.job_seconds:
            attempt.ran_too_long = True
            self.fault = f"A job ran past the limit of {self._settings.job_seconds:g} s."
            results.fail(session, self._settings, job, FailedTry("grader_stuck", self.fault))
        else:
            job.due_at = expires_at
            queue.write_report(session, job, attempt.report)
