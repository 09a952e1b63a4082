"""A worker's loop: take the next job, try it, and store how that ended."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import structlog
from sqlmodel import Session

from beds.bed import Bed
from beds.cache import Cache
from graders.grader import Grader
from graders.verdict import Verdict
from service.catalogue import Catalogue
from service.settings import Settings
from service.store import holders, queue, results, views, workers
from service.store.database import OUTAGES, Database, describe_outage, now
from service.store.results import HOST_BUSY, FailedTry, Result
from service.worker import jobs
from service.worker.beds import WorkerBeds
from service.worker.heartbeat import BUSY_BEAT_SECONDS, Heartbeat
from service.worker.housekeeping import Housekeeping, give_back_memory
from service.worker.jobs import Attempt
from service.worker.warm_grader import WarmGrader

POLL_SECONDS = 1  # how long a lost message delays a job
FAILURE_PAUSE_SECONDS = 2
STOP_SECONDS = 8  # Docker kills after 10

log = structlog.get_logger()


class Worker:
    """Does one job at a time, in a thread of its own, and takes only jobs on beds that this machine can grade on.

    `on_end` is called in that thread whenever a try has ended.
    """

    def __init__(self, settings: Settings, database: Database, on_end: Callable[[], None] = lambda: None) -> None:
        self._settings, self._database, self._on_end = settings, database, on_end
        self._woken, self._stopping = threading.Event(), threading.Event()
        self._heartbeat = Heartbeat(settings, database)
        catalogue, cache = Catalogue(settings, database), Cache(settings.cache, self._heartbeat.report)
        self._beds = WorkerBeds(catalogue, database, cache, self._heartbeat)
        self._warm = WarmGrader(settings, self._beds, self._heartbeat, self._stopping)
        self._housekeeping = Housekeeping(catalogue, database, cache, self._warm)
        self._last_bed: Bed | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Work in the background. At the end, a job under way is handed back for another worker."""
        thread = threading.Thread(target=self._run, name="worker", daemon=True)
        with self._heartbeat:
            thread.start()
            try:
                yield
            finally:
                self._stopping.set()
                self._woken.set()
                if attempt := self._heartbeat.attempt:
                    attempt.cancel.set()
                if self._heartbeat.activity is None:  # preparation cannot be cut short, and loses nothing if killed
                    thread.join(STOP_SECONDS)

    def wake(self) -> None:
        self._woken.set()

    def require_sandbox(self) -> None:
        """Raises `SandboxError` if the worker's first try at opening a grader has failed."""
        self._warm.require_sandbox()

    def _run(self) -> None:
        log.info("worker started", worker=self._heartbeat.name)
        while not self._stopping.is_set():
            self._woken.clear()
            try:
                if not self._step():
                    self._woken.wait(POLL_SECONDS)
            except OUTAGES as error:
                log.warning("cannot use the database", cause=describe_outage(error))
                self._outwait_outage()
            except Exception:
                log.exception("the worker failed, and goes on")
                self._warm.close()
                self._stopping.wait(FAILURE_PAUSE_SECONDS)
        self._warm.close()

    def _outwait_outage(self) -> None:
        """Leases lapse while the database is away. Once it is back, their holders get time to renew them."""
        while not self._stopping.wait(POLL_SECONDS):
            with suppress(*OUTAGES), self._database.reading() as session:
                now(session)
                break
        self._stopping.wait(2 * BUSY_BEAT_SECONDS)

    def _step(self) -> bool:
        """Do one job, and say whether there was one."""
        self._housekeeping.do_what_is_due()
        grader = self._warm.open()
        if grader is None:
            self._stopping.wait(FAILURE_PAUSE_SECONDS)
        with ExitStack() as until_stored:
            attempt = self._take(until_stored)
            if attempt is None:
                if grader:
                    self._prepare_for_next_job(grader)
                return False
            ending, self._last_bed = self._try(attempt, grader), attempt.bed
        if self._heartbeat.fault or (isinstance(ending, FailedTry) and ending is not jobs.INTERRUPTED):
            self._warm.close()  # start afresh, and find out whether this worker can grade at all
            self._beds.try_tasks_again()
        elif grader and isinstance(ending, Result) and isinstance(ending.report, Verdict) and ending.report.score:
            self._beds.store_reference(attempt.bed, grader)
        return True

    def _prepare_for_next_job(self, grader: Grader) -> None:
        if first := self._beds.first():
            self._beds.store_reference(first, grader)
        bed, self._last_bed = self._last_bed, None  # so that a failure is not repeated
        if bed:
            grader.draw_ahead(bed)

    def _take(self, until_stored: ExitStack) -> Attempt | None:
        with self._database.reading() as session:
            wanted = queue.beds_in_demand(session)
        beds = self._beds.usable(wanted)
        self._heartbeat.missing_beds = sorted(set(wanted) - set(beds))
        with self._database.reading() as session:
            if not (beds and self._may_take_jobs(session) and queue.next_due(session, beds)):
                return None
        with self._database.writing() as session:
            job = results.take(session, self._settings, beds)
            if job is None:
                return None
            until_stored.enter_context(holders.holding(self._database.engine, job))
            archives = [views.archive(session, digest) for digest in (job.candidate, job.rival) if digest]
            return Attempt(job, beds[job.bed], archives, results.blank_report(session, job))

    def _may_take_jobs(self, session: Session) -> bool:
        """A worker that cannot grade takes jobs only to end them with the cause, when no other worker can do them.

        It takes none while its machine is short of something, as that may pass.
        """
        if self._stopping.is_set():
            return False
        if self._warm.failure is None:
            return True
        others = [worker for worker in workers.healthy(session) if worker.worker != self._heartbeat.name]
        return self._warm.failure.code != HOST_BUSY and not others

    def _try(self, attempt: Attempt, grader: Grader | None) -> Result | FailedTry:
        """Make one try at the job, and store how it ended."""
        job = attempt.job
        log.info("job started", job=job.id, kind=job.kind, owner=job.owner, bed=job.bed, attempt=job.attempts)
        self._heartbeat.attempt = attempt
        if self._stopping.is_set():
            attempt.cancel.set()
        try:
            ending = (
                jobs.perform(attempt, grader) if grader else FailedTry("sandbox_failed", str(self._heartbeat.fault))
            )
            self._store(attempt, ending)
            self._on_end()
        finally:
            self._heartbeat.attempt = None
            give_back_memory()
        return ending

    def _store(self, attempt: Attempt, ending: Result | FailedTry) -> None:
        """Store how the try ended, and keep at it while the database is down or full."""
        while True:
            try:
                event, facts = self._write_ending(attempt, ending)
            except OUTAGES:
                if self._stopping.wait(POLL_SECONDS / 2):
                    raise
            else:
                log.info(event, job=attempt.job.id, seconds=round(time.monotonic() - attempt.began, 2), **facts)
                return

    def _write_ending(self, attempt: Attempt, ending: Result | FailedTry) -> tuple[str, dict[str, str | None]]:
        with self._database.writing() as session:
            job = queue.still_held(session, attempt.job)
            if job is None:
                if not attempt.ran_too_long:
                    results.refund_try(session, attempt.job)
                return "job dropped", {"cause": "it was cancelled, or is no longer this worker's"}
            if isinstance(ending, Result):
                results.finish(session, job, ending)
                return "job done", {"outcome": job.outcome, "code": ending.report.code}
            if self._stopping.is_set():
                results.hand_back(session, job)
                return "job handed back", {}
            results.fail(session, self._settings, job, ending)
            return "job failed", {"code": ending.code, "cause": ending.reason, "outcome": job.outcome}
