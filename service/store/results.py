"""How a job is taken up and how it ends. Each ends once, in the same transaction as its result is stored."""

from dataclasses import dataclass

from sqlmodel import Session

from graders.statistics import ladder
from graders.verdict import Verdict
from resolvent.errors import Refusal
from service.schemas import ComparisonResult
from service.settings import Settings
from service.store import board, queue, regrades
from service.store.tables import Job, Report, Weights


@dataclass(frozen=True)
class Result:
    report: Verdict | ComparisonResult
    weights: bytes | None = None
    entry: ladder.Entry | None = None  # if there is one, the verdict must pass through the Ladder before it is shown


@dataclass(frozen=True)
class Fault:
    """A try failed through no fault of the candidate's."""

    code: str
    reason: str


def take(session: Session, settings: Settings) -> Job | None:
    """Lease the next job. Tries are counted here, so that even a job which kills its workers comes to an end."""
    while job := queue.next_due(session):
        if job.attempts < settings.attempts:
            queue.lease(session, job, settings.lease_seconds)
            return job
        _give_up(session, job, Fault("worker_lost", "The worker that had this job stopped answering."))
    return None


def finish(session: Session, job: Job, result: Result) -> None:
    report, weights = result.report, result.weights
    if result.entry and isinstance(report, Verdict):
        # Here, within the transaction, so that jobs which ran side by side cannot all climb from the same best score.
        best, misses = board.best_score(session, job, report), board.misses(session, job)
        report = ladder.release(report, result.entry, best, misses)
        weights = weights if report.ladder and report.ladder.climbed else None
    queue.write_report(session, job, report)
    if isinstance(report, ComparisonResult):
        queue.close(session, job, "done")
        return
    queue.close(session, job, "done", report.outcome)
    if job.kind == "grade" and report.provenance:
        job.bed_digest = report.provenance.bed  # the bed may have been upgraded while the job waited
    if job.kind == "grade" and weights is not None:
        session.add(Weights(job=job.id, content=weights))
    board.record(session, job, report)
    if job.kind == "regrade":
        regrades.top_up(session)


def fail(session: Session, settings: Settings, job: Job, fault: Fault) -> None:
    if job.attempts < settings.attempts:
        queue.release(session, job, delay=2 ** (job.attempts - 1))
    else:
        _give_up(session, job, fault)


def hand_back(session: Session, job: Job) -> None:
    """A worker that is asked to stop costs the job no try."""
    job.attempts -= 1
    queue.release(session, job)


def cancel(session: Session, job: Job) -> None:
    if job.state == "done":
        raise Refusal(409, "already_done", f"{job.id} is done, so there is nothing to cancel.")
    if job.state != "cancelled":
        queue.close(session, job, "cancelled")


def blank_report(session: Session, job: Job) -> Verdict | ComparisonResult:
    """The job's report as it was before any grading."""
    stored = session.get(Report, job.id)
    if stored is None:
        return Verdict(name=job.kind, bed=job.bed)
    if job.kind == "compare":
        return ComparisonResult.model_validate_json(stored.content)
    so_far = Verdict.model_validate_json(stored.content)
    return Verdict(**so_far.model_dump(include={"name", "bed", "learned", "description"}))


def _give_up(session: Session, job: Job, fault: Fault) -> None:
    reason = f"{fault.reason} We gave up after try {job.attempts}. It costs no quota: send it again."
    ending = {"outcome": "error", "code": fault.code, "reason": reason}
    report = blank_report(session, job)
    finish(session, job, Result(report.model_validate(report.model_dump() | ending)))
    job.outcome, job.charged = "error", False
