"""Jobs as a caller may see them. All that a job computed leaves the service through here, but for the boards."""

from typing import Any

from pydantic_core import from_json
from sqlmodel import Session, col, select

from graders import privacy
from resolvent.errors import Refusal
from service.schemas import RANKED_OUTCOMES, ComparisonJob, Submission, SubmissionPage, SubmissionSummary
from service.store import queue, workers
from service.store.database import now
from service.store.tables import Archive, Job, Report, Weights
from service.store.tokens import Caller

NOUNS = {"grade": "submission", "compare": "comparison"}


def own_job(session: Session, caller: Caller, id: str, kind: str = "grade", even_deleted: bool = False) -> Job:
    """Return a job that the caller owns, or any job for the operator. Raises `Refusal`."""
    job = session.exec(select(Job).where(Job.id == id, Job.kind == kind)).first()
    if job is None or not caller.may_open(job.owner) or (job.state == "deleted" and not even_deleted):
        raise _not_found(id, kind)
    return job


def submission(session: Session, caller: Caller, id: str) -> Submission:
    """Return a submission with its verdict so far. Raises `Refusal`.

    Other users see only verdicts that earned a place, and no log, because either could quote the source.
    """
    job, fields = _with_report(session, id, "grade")
    if caller.may_open(job.owner):
        may_download = job.state == "done" and not _hides_weights(caller, job)
        has_weights = may_download and session.exec(select(Weights.job).where(Weights.job == id)).first()
        return _as_seen_by(caller, job, fields | {"has_weights": bool(has_weights)})
    if job.outcome not in RANKED_OUTCOMES:
        raise _not_found(id, "grade")
    return _as_seen_by(caller, job, fields | {"log": ""})


def comparison(session: Session, caller: Caller, id: str) -> ComparisonJob:
    job, fields = _with_report(session, id, "compare")
    if not caller.may_open(job.owner):
        raise _not_found(id, "compare")
    if job.private_test and not caller.operator and fields["reason"]:
        if job.outcome == "error":
            fields["reason"] = privacy.reason_for("grader_failed")
        else:  # a submission can choose how it fails by the episodes that it has seen
            fields |= {"code": privacy.BROKE_DOWN, "reason": privacy.reason_for(privacy.BROKE_DOWN)}
    return ComparisonJob.model_validate(fields)


def page(
    session: Session, caller: Caller, owner: str, bed: str | None, before: str | None, limit: int
) -> SubmissionPage:
    """Return the owner's submissions that are older than the one with the id `before`, newest first."""
    owned = select(Job, Report.content).where(Job.owner == owner, Job.kind == "grade", Report.job == Job.id)
    if bed is not None:
        owned = owned.where(Job.bed == bed)
    if before is not None:
        last_seen = own_job(session, Caller(owner, operator=False), before, even_deleted=True)
        owned = owned.where(col(Job.number) < last_seen.number)
    rows = session.exec(owned.order_by(col(Job.number).desc()).limit(limit + 1)).all()
    places = queue.positions(session) if any(job.state == "queued" for job, _ in rows) else {}
    listed = []
    for job, report in rows[:limit]:
        position = places.get(job.id) if job.state == "queued" else None
        whole = _as_seen_by(caller, job, from_json(report) | _columns(job) | {"position": position})
        listed.append(SubmissionSummary.model_validate(dict(whole)))
    return SubmissionPage(submissions=listed, next=listed[-1].id if len(rows) > limit else None)


def weights(session: Session, caller: Caller, id: str) -> bytes:
    """Return a submission's trained weights. Raises `Refusal`."""
    job = own_job(session, caller, id)
    if _hides_weights(caller, job):
        cause = f"the episodes of {job.bed} are private, and weights can hold them. Ask the operator"
    elif stored := session.get(Weights, job.id):
        return stored.content
    else:
        cause = (
            "it has no score of its own, or its model was not kept" if job.finished_at else f"it is still {job.state}"
        )
    raise Refusal(404, "no_weights", f"Submission {id} has no weights for you: {cause}.")


def source(session: Session, job: Job) -> bytes:
    """Return the archive of a submission. Raises `Refusal` if it has been dropped."""
    if not job.source_bytes:
        raise Refusal(404, "no_source", f"{job.id} was cancelled, and its source is no longer kept. Submit it again.")
    return archive(session, job.candidate)


def archive(session: Session, digest: str) -> bytes:
    return session.get_one(Archive, digest).content


def _hides_weights(caller: Caller, job: Job) -> bool:
    return job.private_training and not caller.operator


def _as_seen_by(caller: Caller, job: Job, fields: dict[str, Any]) -> Submission:
    whole = Submission.model_validate(fields)
    if caller.operator or not job.private_test:
        return whole
    withheld = privacy.withhold(whole)
    of_training = {} if job.private_training else {"curve": whole.curve, "training": whole.training}
    return withheld.model_copy(update=of_training)


def _with_report(session: Session, id: str, kind: str) -> tuple[Job, dict[str, Any]]:
    """Read the job and its report in one query, so that they are of the same moment."""
    row = session.exec(select(Job, Report.content).where(Job.id == id, Report.job == Job.id)).first()
    if row is None or row[0].kind != kind:
        raise _not_found(id, kind)
    job, fields = row[0], from_json(row[1]) | _columns(row[0])
    if job.state == "queued":
        fields |= {"position": queue.position(session, job), "activity": workers.reason_for_waiting(session, job.bed)}
    elif job.state == "running" and (job.lease is None or job.due_at < now(session)):
        cause = "interrupted, and waiting to be tried again" if job.lease else fields["activity"]
        fields["activity"] = workers.reason_for_waiting(session, job.bed) or cause
    elif job.state != "running":
        fields["activity"] = None
    return job, fields


def _not_found(id: str, kind: str) -> Refusal:
    return Refusal(404, "not_found", f"There is no {NOUNS[kind]} {id} that you may see.")


def _columns(job: Job) -> dict[str, Any]:
    """A job's `kind` is left out, as it would hide the verdict's, which is that of the submission."""
    return {name: value for name, value in vars(job).items() if name != "kind"}
