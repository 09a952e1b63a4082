"""A worker: take the next job from the database, grade it, store the result."""

import ctypes
import gc
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import structlog
from sqlmodel import Session

from beds.bed import Bed
from beds.cache import Cache
from graders.grader import Grader
from graders.verdict import Verdict
from resolvent.errors import Cancelled, HostBusy, SandboxError, SetupError
from sandbox.meter import shortage_as_host_busy
from service import broker, jobs
from service.catalogue import Catalogue
from service.heartbeat import BUSY_BEAT_SECONDS, Heartbeat
from service.jobs import Attempt
from service.logs import configure_logging
from service.settings import Settings
from service.store import board, queue, results, storage, views, workers
from service.store.database import OUTAGES, Database, describe_outage, now
from service.store.results import HOST_BUSY, FailedTry, Result

POLL_SECONDS = 1  # how long a lost message delays a job
FAILURE_PAUSE_SECONDS = 2
SWEEP_SECONDS = 60
STOP_SECONDS = 8  # Docker kills after 10
INTERRUPTED = FailedTry("grader_failed", "Grading was interrupted.")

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
    """Does one job at a time, in a thread of its own, and takes only jobs on beds that this machine can load."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._catalogue = Catalogue(settings, database)
        self._heartbeat = Heartbeat(settings, database)
        self._grader: Grader | None = None
        self._grader_exit = ExitStack()
        self._cannot_grade: FailedTry | None = None  # why the grader did not open
        self._measured_beds: set[str] = set()
        self._logged_versions: dict[str, str] = {}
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
                log.warning("cannot use the database", cause=describe_outage(error))
                self._outwait_outage()
            except Exception:
                log.exception("the worker failed, and goes on")
                self._close_grader()
                self._stopping.wait(FAILURE_PAUSE_SECONDS)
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
        self._forget_removed_beds()
        self._sweep()
        grader = self._grader or self._open_grader()
        if grader is None:
            self._stopping.wait(FAILURE_PAUSE_SECONDS)
        attempt = self._take()
        if attempt is None:
            if grader and (first := self._catalogue.first):
                self._store_reference(first, grader)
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
        if self._heartbeat.fault or (isinstance(ending, FailedTry) and ending is not INTERRUPTED):
            self._close_grader()  # start afresh, and find out whether this worker can grade at all
        elif grader and isinstance(ending, Result) and isinstance(ending.report, Verdict) and ending.report.score:
            self._store_reference(attempt.bed, grader)
        return True

    def _open_grader(self) -> Grader | None:
        heartbeat = self._heartbeat
        try:
            with shortage_as_host_busy():
                self._grader = self._grader_exit.enter_context(Grader(self._settings))
                self._tried_sandbox.set()
                self._grader.sweep()
                self._warm(self._grader)
            heartbeat.fault = self._cannot_grade = None
        except OUTAGES:
            heartbeat.fault = self._cannot_grade = None  # the reference figures were not stored, and are made later
        except Exception as error:
            if self._stopping.is_set():
                return None
            self._cannot_grade = _as_failed_try(error)
            if self._cannot_grade.reason != heartbeat.fault:
                log.error("this worker cannot grade", cause=self._cannot_grade.reason)
            heartbeat.fault = self._cannot_grade.reason
            self._close_grader()
        finally:
            heartbeat.activity = None
            self._tried_sandbox.set()
        return self._grader

    def _warm(self, grader: Grader) -> None:
        if first := self._catalogue.first:
            grader.warm(first, report=self._report)
            if not self._measured_beds:  # once: a full collection would walk all that is loaded, while requests wait
                gc.collect()
                gc.freeze()
            self._store_reference(first, grader)

    def _close_grader(self) -> None:
        self._grader = None
        try:
            self._grader_exit.close()
        except Exception:
            log.exception("the grader did not close cleanly")

    def _take(self) -> Attempt | None:
        with self._database.reading() as session:
            wanted = queue.beds_in_demand(session)
            beds = self._catalogue.loadable(wanted)
            self._heartbeat.missing_beds = sorted(set(wanted) - set(beds))
            if not self._may_take_jobs(session) or queue.next_due(session, beds) is None:
                return None
        with self._database.writing() as session:
            job = results.take(session, self._settings, beds)
            if job is None:
                return None
            archives = [views.archive(session, digest) for digest in (job.candidate, job.rival) if digest]
            return Attempt(job, beds[job.bed], archives, results.blank_report(session, job))

    def _may_take_jobs(self, session: Session) -> bool:
        """A worker that cannot grade takes jobs only to end them with the cause, when no other worker can do them.

        It takes none while its machine is short of something, as that may pass.
        """
        if self._stopping.is_set():
            return False
        if self._cannot_grade is None:
            return True
        others = [worker for worker in workers.healthy(session) if worker.worker != self._heartbeat.name]
        return self._cannot_grade.code != HOST_BUSY and not others

    def _try(self, attempt: Attempt, grader: Grader | None) -> Result | FailedTry:
        job = attempt.job
        log.info("job started", job=job.id, kind=job.kind, owner=job.owner, bed=job.bed, attempt=job.attempts)
        if grader is None:
            return FailedTry("sandbox_failed", str(self._heartbeat.fault))
        try:
            with shortage_as_host_busy():
                return jobs.perform(attempt, grader)
        except Cancelled:
            return INTERRUPTED
        except Exception as error:
            return _as_failed_try(error)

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

    def _store_reference(self, bed: Bed, grader: Grader) -> None:
        if bed.digest in self._measured_beds:
            return
        try:
            reference = jobs.measure_reference(bed, grader, Cache(self._settings.cache, self._report))
        finally:
            self._heartbeat.activity = None
        with self._database.writing() as session:
            board.store_reference(session, bed.name, bed.digest, reference)
        self._measured_beds.add(bed.digest)

    def _forget_removed_beds(self) -> None:
        before, self._logged_versions = self._logged_versions, self._catalogue.logged_versions()
        if before.items() - self._logged_versions.items():
            self._close_grader()  # it holds the last bed's training set
            self._clean_disk(removed=before.keys() - self._logged_versions.keys())

    def _clean_disk(self, removed: Iterable[str] = ()) -> None:
        cache = Cache(self._settings.cache)
        try:
            for name in removed:
                cache.drop_bed(name, others=self._logged_versions)
            self._catalogue.delete_copies_of_removed_beds()
            cache.drop_stale()
        except OSError as error:
            log.warning("cannot delete old files", cause=str(error))

    def _sweep(self) -> None:
        if time.monotonic() < self._next_sweep:
            return
        self._next_sweep = time.monotonic() + SWEEP_SECONDS
        self._clean_disk()
        if self._grader:
            self._grader.sweep()
        with self._database.writing() as session:
            board.resume_confirmations(session, self._catalogue.loadable(board.graded_beds(session)).values())
            storage.forget_deleted(session)

    def _report(self, activity: str) -> None:
        self._heartbeat.activity = activity
        log.info(activity)


def _give_back_memory() -> None:
    """A job leaves arrays in reference cycles, and glibc keeps what each of its short-lived threads has freed."""
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):  # musl has none
        trim(0)


def _as_failed_try(error: Exception) -> FailedTry:
    if isinstance(error, SandboxError):
        return FailedTry(HOST_BUSY if isinstance(error, HostBusy) else "sandbox_failed", str(error))
    log.error("the grader failed", exc_info=error)
    return FailedTry("grader_failed", f"The grader failed with {type(error).__name__}; the worker's log has the rest.")
