"""How a job is taken up and how it ends. Each ends once, in the same transaction as its result is stored."""

from collections.abc import Mapping
from dataclasses import dataclass

from sqlmodel import Session, select

from beds.bed import Bed
from graders.statistics import ladder
from graders.verdict import Verdict
from resolvent.errors import Refusal
from sandbox.environment import grader_digest
from service.schemas import ComparisonResult
from service.settings import Settings
from service.store import board, holders, ladders, queue, regrades, storage
from service.store.tables import SERVICE, Job, Report, Weights

HOST_BUSY = "host_busy"
LONGEST_POSTPONEMENT_SECONDS = 60


@dataclass(frozen=True)
class Result:
    """What a try found. Where the test set is fixed, `report` must go through the Ladder before it is shown."""

    report: Verdict | ComparisonResult
    weights: bytes | None = None
    entry: ladder.Entry | None = None  # what the Ladder needs, where the test set is fixed


@dataclass(frozen=True)
class FailedTry:
    """A try that failed through no fault of the submission's."""

    code: str
    reason: str


def take(session: Session, settings: Settings, beds: Mapping[str, Bed] | None = None) -> Job | None:
    """Lease the next job on one of the worker's `beds`, or on any bed.

    Tries are counted here, so that even a job which kills its workers comes to an end. A worker that was only paused
    gives its try back when it wakes. After the last try that would be too late, so then it is given back here.
    """
    while job := queue.next_due(session, beds):
        bed = beds[job.bed] if beds else None
        if job.lease and holders.is_alive(session, job) and job.attempts >= settings.attempts:
            job.attempts -= 1
        if bed and job.kind == "confirm" and bed.digest != job.bed_digest:
            queue.close(session, job, "cancelled")  # its entry is on an earlier version of the bed
        elif job.attempts >= settings.attempts:
            _give_up(session, job, FailedTry("worker_lost", "The worker that had this job stopped answering."))
        else:
            queue.lease(session, job, settings.lease_seconds)
            if bed:
                job.keep_private(bed)  # it may have been replaced while the job waited
            return job
    return None


def finish(session: Session, job: Job, result: Result) -> None:
    """End a job with its result, and bring the leaderboard up to date."""
    report, weights = result.report, result.weights
    if result.entry and isinstance(report, Verdict):
        # Within the transaction, so that jobs which ran side by side cannot all climb from the same score.
        best = ladders.best_score(session, job.owner, report, result.entry.scale.floor)
        report = ladder.release(report, result.entry, best, ladders.misses(session, job.owner, job.bed))
        weights = weights if report.ladder and report.ladder.climbed else None
    # An open model's size could tell its owner of private episodes, so it cannot count against the storage quota.
    # It is kept only if it has climbed a Ladder, which few can.
    is_uncounted = isinstance(report, Verdict) and report.kind == "open" and job.private_training
    if is_uncounted and not result.entry:
        weights = None
    queue.write_report(session, job, report)
    if isinstance(report, ComparisonResult):
        queue.close(session, job, "done")
        return
    queue.close(session, job, "done", report.outcome)
    job.grader = grader_digest()
    if job.kind == "grade" and report.provenance:
        job.bed_digest = report.provenance.bed  # the bed may have been upgraded while the job waited
    if job.kind == "grade" and weights is not None:
        session.add(Weights(job=job.id, content=weights))
        job.result_bytes += 0 if is_uncounted else len(weights)
    board.record(session, job, report)
    if job.kind == "regrade":
        regrades.top_up(session)


def fail(session: Session, settings: Settings, job: Job, failure: FailedTry) -> None:
    """Have the job tried again after a pause or, if it has no tries left, end it in `error`.

    A machine that lacked time, disk space or the like costs the job no try, however often that happens.
    """
    if failure.code == HOST_BUSY:
        job.attempts -= 1
        job.postponements += 1
        delay = min(2 ** (job.postponements - 1), LONGEST_POSTPONEMENT_SECONDS)
        _retry(session, job, delay, f"waiting to be tried again: {failure.reason}")
    elif job.attempts < settings.attempts:
        _retry(session, job, 2 ** (job.attempts - 1), "waiting to be tried again, after a fault of ours")
    else:
        _give_up(session, job, failure)


def hand_back(session: Session, job: Job) -> None:
    """Give up a job because its worker is asked to stop. That costs the job neither a try nor its place."""
    job.attempts -= 1
    queue.end_lease(session, job)


def refund_try(session: Session, taken: Job) -> None:
    """Give a try back to a job that was `taken` by a worker which lost its lease, but is alive after all."""
    if job := session.exec(select(Job).where(Job.id == taken.id, queue.IS_UNFINISHED)).first():
        job.attempts = max(job.attempts - 1, int(job.lease is not None))  # a try that is under way still counts


def cancel(session: Session, job: Job) -> None:
    """Cancel a job. Raises `Refusal` if it is done."""
    if job.state == "done":
        raise Refusal(409, "already_done", f"{job.id} is done, so there is nothing to cancel.")
    if job.state != "cancelled":
        queue.close(session, job, "cancelled")
        storage.drop_cancelled_sources(session, job.owner)


def end_jobs_on(session: Session, bed: str) -> None:
    """End every unfinished job on a bed that no longer exists."""
    reason = f"The bed {bed} was removed before this job was done. It costs no quota."
    regrades.cancel_planned(session, bed)
    for job in session.exec(select(Job).where(queue.IS_UNFINISHED, Job.bed == bed)).all():
        if job.owner == SERVICE:
            queue.close(session, job, "cancelled")
        else:
            _end_in_error(session, job, "unknown_bed", reason)
    regrades.top_up(session)


def blank_report(session: Session, job: Job) -> Verdict | ComparisonResult:
    """Return the job's report as it was before any grading."""
    stored = session.get(Report, job.id)
    if stored is None:
        return Verdict(name=job.kind, bed=job.bed)
    if job.kind == "compare":
        return ComparisonResult.model_validate_json(stored.content).model_copy(update={"activity": None})
    so_far = Verdict.model_validate_json(stored.content)
    return Verdict(**so_far.model_dump(include={"name", "bed", "kind", "learned", "description", "params"}))


def _retry(session: Session, job: Job, delay: float, activity: str) -> None:
    queue.write_report(session, job, blank_report(session, job).model_copy(update={"activity": activity}))
    queue.release(session, job, delay)


def _give_up(session: Session, job: Job, failure: FailedTry) -> None:
    reason = f"{failure.reason} We gave up after try {job.attempts}. It costs no quota: send it again."
    _end_in_error(session, job, failure.code, reason)


def _end_in_error(session: Session, job: Job, code: str, reason: str) -> None:
    report = blank_report(session, job)
    ending = {"outcome": "error", "code": code, "reason": reason}
    finish(session, job, Result(report.model_validate(report.model_dump() | ending)))
    job.outcome, job.charged = "error", False
