"""One try at a job."""

import threading
import time
from dataclasses import dataclass, field

import structlog

from beds.bed import Bed
from graders.grader import Grader
from graders.intake.source import read_source
from graders.statistics import ladder
from graders.verdict import Verdict
from resolvent.errors import Cancelled, HostBusy, Rejection, SandboxError
from sandbox.meter import shortage_as_host_busy
from service.schemas import ComparisonResult
from service.store.results import HOST_BUSY, FailedTry, Result
from service.store.storage import shortened
from service.store.tables import Job

INTERRUPTED = FailedTry("grader_failed", "Grading was interrupted.")

log = structlog.get_logger()


@dataclass
class Attempt:
    """A try that is under way. The thread that grades shares it with the one that renews the lease."""

    job: Job
    bed: Bed
    archives: list[bytes]
    report: Verdict | ComparisonResult
    began: float = field(default_factory=time.monotonic)
    cancel: threading.Event = field(default_factory=threading.Event)
    seconds: float = 0  # how long it has run, without the times when this process or the database stood still
    ran_too_long: bool = False

    def show(self, verdict: Verdict) -> None:
        """Have the verdict so far stored, without its outcome, which is stored only together with the job's end."""
        self.report = _as_stored(verdict).model_copy(update=dict.fromkeys(("outcome", "stopped_at", "code", "reason")))


def perform(attempt: Attempt, grader: Grader) -> Result | FailedTry:
    """Grade or compare, and return how that ended."""
    try:
        with shortage_as_host_busy():
            return _grade_or_compare(attempt, grader)
    except Cancelled:
        return INTERRUPTED
    except Exception as error:
        return as_failed_try(error)


def as_failed_try(error: Exception) -> FailedTry:
    if isinstance(error, SandboxError):
        return FailedTry(HOST_BUSY if isinstance(error, HostBusy) else "sandbox_failed", str(error))
    log.error("the grader failed", exc_info=error)
    return FailedTry("grader_failed", f"The grader failed with {type(error).__name__}; the worker's log has the rest.")


def _grade_or_compare(attempt: Attempt, grader: Grader) -> Result | FailedTry:
    blank, bed = attempt.report, attempt.bed

    def show(so_far: Verdict) -> None:
        if not (bed.fixed_exam and ladder.has_seen_labels(so_far)):
            attempt.show(so_far)

    try:
        sources = [read_source(archive) for archive in attempt.archives]
        if isinstance(blank, ComparisonResult):
            attempt.report = blank.model_copy(update={"activity": "training both"})
            comparison = grader.compare(sources[0], sources[1], bed, cancel=attempt.cancel)
            return Result(blank.model_copy(update={"comparison": comparison, "activity": None}))
        graded = grader.grade(sources[0], bed, on_progress=show, cancel=attempt.cancel)
    except Rejection as refused:
        ending = {"outcome": "rejected", "stopped_at": refused.stage, "code": refused.code, "reason": refused.reason}
        return Result(blank.model_validate(blank.model_dump() | ending))
    if graded.verdict.outcome == "error":
        return FailedTry(graded.verdict.code or "grader_failed", graded.verdict.reason or "The grader failed.")
    return Result(_as_stored(graded.verdict), graded.weights, graded.entry)


def _as_stored(verdict: Verdict) -> Verdict:
    return verdict.model_copy(update={"log": shortened(verdict.log)})
