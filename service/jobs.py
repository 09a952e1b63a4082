"""One try at a job: the same code under the embedded worker and under Celery."""

import threading
import time
from dataclasses import dataclass, field

from beds.bed import Bed
from beds.cache import Cache
from graders.grader import Grader
from graders.intake.source import read_source
from graders.statistics import ladder
from graders.summary import summarise
from graders.verdict import Verdict
from resolvent.errors import Rejection
from service.schemas import ComparisonResult, Reference
from service.store.board import merit
from service.store.results import Fault, Result
from service.store.tables import Job


@dataclass
class Attempt:
    """Shared by the thread that grades and the one that keeps the lease."""

    job: Job
    archives: list[bytes]
    report: Verdict | ComparisonResult
    began: float = field(default_factory=time.monotonic)
    cancel: threading.Event = field(default_factory=threading.Event)

    def show(self, verdict: Verdict) -> None:
        """An outcome is only ever stored together with the job's end."""
        self.report = verdict.model_copy(update=dict.fromkeys(("outcome", "stopped_at", "code", "reason")))


def perform(attempt: Attempt, bed: Bed, grader: Grader) -> Result | Fault:
    """Raises `Cancelled` and `SandboxError`."""
    blank = attempt.report

    def show(so_far: Verdict) -> None:
        if not (bed.fixed_exam and ladder.has_seen_labels(so_far)):
            attempt.show(so_far)

    try:
        candidates = [read_source(archive) for archive in attempt.archives]
        if isinstance(blank, ComparisonResult):
            attempt.report = blank.model_copy(update={"activity": "training both"})
            comparison = grader.compare(candidates[0], candidates[1], bed, cancel=attempt.cancel)
            return Result(blank.model_copy(update={"comparison": comparison, "activity": None}))
        graded = grader.grade(candidates[0], bed, on_progress=show, cancel=attempt.cancel)
    except Rejection as refused:
        ending = {"outcome": "rejected", "stopped_at": refused.stage, "code": refused.code, "reason": refused.reason}
        return Result(blank.model_validate(blank.model_dump() | ending))
    if graded.verdict.outcome == "error":
        return Fault(graded.verdict.code or "grader_failed", graded.verdict.reason or "The grader failed.")
    return Result(graded.verdict, graded.weights, graded.entry)


def survey(bed: Bed, grader: Grader, cache: Cache) -> Reference:
    """The figures that a leaderboard is read against. The server cannot make them, as the pool needs a sandbox."""
    summary = summarise(bed, cache)
    pool = dict(sorted(grader.pool_scores(bed).items(), key=lambda member: -merit(member[1])))
    return Reference(**summary.model_dump(include=set(Reference.model_fields)), pool=pool)
