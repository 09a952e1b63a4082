"""A worker: take the next job from the database, grade it, store the result."""

import ctypes
import gc
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import structlog

from beds.bed import Bed
from beds.cache import Cache
from graders.grader import Grader
from graders.verdict import Verdict
from resolvent.errors import Cancelled, SandboxError, SetupError, UnknownBed
from service import broker, jobs
from service.catalogue import Catalogue
from service.heartbeat import BUSY_BEAT_SECONDS, Heartbeat
from service.jobs import Attempt
from service.logs import configure_logging
from service.settings import Settings
from service.store import board, queue, results, views, workers
from service.store.database import OUTAGES, Database, now
from service.store.results import Fault, Result

POLL_SECONDS = 1  # how long a lost message delays a job
FAULT_PAUSE_SECONDS = 2
SWEEP_SECONDS = 60
STOP_SECONDS = 8  # Docker kills after 10
INTERRUPTED = Fault("grader_failed", "Grading was interrupted.")

log = structlog.get_logger()


def work(settings: Settings) -> None:
    """Grade jobs as a Celery worker, until SIGINT or SIGTERM. Raises `SetupError`."""
    if settings.broker_url is None:
        raise SetupError(
            "A worker needs DAEDALUS_BROKER_URL and DAEDALUS_DATABASE_URL, as the server has them. "
            "On one machine, `daedalus serve` needs no worker."
        )
    configure_logging()
    celery = broker.connect(settings.broker_url)
    with Database(settings) as database:
        worker = Worker(settings, database)
        with worker.running():
            broker.listen(celery, worker.wake)


class Worker:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._catalogue = Catalogue(settings, database)
        self._heartbeat = Heartbeat(settings, database)
        self._grader: Grader | None = None
        self._grader_exit = ExitStack()
        self._surveyed: set[str] = set()
        self._next_sweep = 0.0
        self._woken, self._stopping, self._tried_sandbox = threading.Event(), threading.Event(), threading.Event()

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
        self._tried_sandbox.wait()
        if self._heartbeat.fault:
            raise SandboxError(self._heartbeat.fault)

    def _run(self) -> None:
        log.info("worker started", worker=self._heartbeat.name)
        while not self._stopping.is_set():
            self._woken.clear()
            try:
                if not self._step():
                    self._woken.wait(POLL_SECONDS)
            except OUTAGES as error:
                log.warning("cannot reach the database", cause=str(error))
                self._outwait_outage()
            except Exception:
                log.exception("the worker failed, and goes on")
                self._close_grader()
                self._stopping.wait(FAULT_PAUSE_SECONDS)
        self._close_grader()

    def _outwait_outage(self) -> None:
        """Leases lapse while the database is away. Once it is back, their holders get time to renew them."""
        while not self._stopping.wait(POLL_SECONDS):
            with suppress(*OUTAGES), self._database.reading() as session:
                now(session)
                break
        self._stopping.wait(2 * BUSY_BEAT_SECONDS)

    def _step(self) -> bool:
        """Do one job, and say whether there was one."""
        grader = self._grader or self._open_grader()
        if grader is None:
            self._stopping.wait(FAULT_PAUSE_SECONDS)
        else:
            self._sweep(grader)
        attempt = self._take(able=grader is not None)
        if attempt is None:
            if grader is not None:
                self._survey(self._catalogue.first, grader)
            return False
        self._heartbeat.attempt = attempt
        if self._stopping.is_set():
            attempt.cancel.set()
        try:
            ending = self._try(attempt, grader)
            self._store(attempt, ending)
        finally:
            self._heartbeat.attempt = None
            _give_back_memory()
        if self._heartbeat.fault or (isinstance(ending, Fault) and ending is not INTERRUPTED):
            self._close_grader()  # start afresh, and find out whether this worker can grade at all
        elif grader and isinstance(ending, Result) and isinstance(ending.report, Verdict) and ending.report.score:
            self._survey(self._catalogue.offered_or_not(attempt.job.bed), grader)
        return True

    def _open_grader(self) -> Grader | None:
        heartbeat = self._heartbeat
        try:
            self._grader = self._grader_exit.enter_context(Grader(self._settings))
            self._tried_sandbox.set()
            self._grader.warm(self._catalogue.first, report=self._report)
            if not self._surveyed:  # once: a full collection would walk all that warming loads, while requests wait
                gc.collect()
                gc.freeze()
            self._survey(self._catalogue.first, self._grader)
            heartbeat.fault = None
        except OUTAGES:
            heartbeat.fault = None  # the survey was not stored, and is made again later
        except Exception as error:
            if self._stopping.is_set():
                return None
            reason = _fault(error).reason
            if reason != heartbeat.fault:
                log.error("this worker cannot grade", cause=reason)
            heartbeat.fault = reason
            self._close_grader()
        finally:
            heartbeat.activity = None
            self._tried_sandbox.set()
        return self._grader

    def _close_grader(self) -> None:
        self._grader = None
        try:
            self._grader_exit.close()
        except Exception:
            log.exception("the grader did not close cleanly")

    def _take(self, able: bool) -> Attempt | None:
        """A worker that cannot grade leaves jobs to those that can. If none can, they end in `error`."""
        with self._database.reading() as session:
            others = [worker for worker in workers.healthy(session) if worker.worker != self._heartbeat.name]
            if self._stopping.is_set() or (others and not able) or queue.next_due(session) is None:
                return None
        with self._database.writing() as session:
            job = results.take(session, self._settings)
            if job is None:
                return None
            archives = [views.archive(session, candidate) for candidate in (job.candidate, job.rival) if candidate]
            return Attempt(job, archives, results.blank_report(session, job))

    def _try(self, attempt: Attempt, grader: Grader | None) -> Result | Fault:
        job = attempt.job
        log.info("job started", job=job.id, kind=job.kind, owner=job.owner, bed=job.bed, attempt=job.attempts)
        if grader is None:
            return Fault("sandbox_failed", str(self._heartbeat.fault))
        try:
            return jobs.perform(attempt, self._catalogue.offered_or_not(job.bed), grader)
        except UnknownBed as error:
            return Fault("unknown_bed", f"The worker does not have this bed. {error}")
        except Cancelled:
            return INTERRUPTED
        except Exception as error:
            return _fault(error)

    def _store(self, attempt: Attempt, ending: Result | Fault) -> None:
        """Outlast a restart of the database. If the write is lost even so, the lease lapses and the job runs again."""
        deadline = time.monotonic() + self._settings.lease_seconds
        while True:
            try:
                event, facts = self._write_ending(attempt, ending)
            except OUTAGES:
                if time.monotonic() > deadline or self._stopping.wait(POLL_SECONDS / 2):
                    raise
            else:
                log.info(event, job=attempt.job.id, seconds=round(time.monotonic() - attempt.began, 2), **facts)
                return

    def _write_ending(self, attempt: Attempt, ending: Result | Fault) -> tuple[str, dict[str, str | None]]:
        with self._database.writing() as session:
            job = queue.still_held(session, attempt.job)
            if job is None:
                return "job dropped", {"cause": "it was cancelled, or is no longer this worker's"}
            if isinstance(ending, Result):
                results.finish(session, job, ending)
                return "job done", {"outcome": job.outcome, "code": ending.report.code}
            if self._stopping.is_set():
                results.hand_back(session, job)
                return "job handed back", {}
            results.fail(session, self._settings, job, ending)
            return "job failed", {"code": ending.code, "cause": ending.reason, "outcome": job.outcome}

    def _survey(self, bed: Bed, grader: Grader) -> None:
        if bed.digest in self._surveyed:
            return
        try:
            reference = jobs.survey(bed, grader, Cache(self._settings.cache, self._report))
        finally:
            self._heartbeat.activity = None
        with self._database.writing() as session:
            board.store_reference(session, bed.name, bed.digest, reference)
        self._surveyed.add(bed.digest)

    def _sweep(self, grader: Grader) -> None:
        if time.monotonic() >= self._next_sweep:
            self._next_sweep = time.monotonic() + SWEEP_SECONDS
            with self._database.writing() as session:
                board.resume_confirmations(session)
            grader.sweep()

    def _report(self, activity: str) -> None:
        self._heartbeat.activity = activity
        log.info(activity)


def _give_back_memory() -> None:
    """A job leaves arrays in reference cycles, and glibc keeps what each of its short-lived threads has freed."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _fault(error: Exception) -> Fault:
    if isinstance(error, SandboxError):
        return Fault("sandbox_failed", str(error))
    log.error("the grader failed", exc_info=error)
    return Fault("grader_failed", f"The grader failed with {type(error).__name__}; the worker's log has the rest.")
