"""Jobs as a caller may see them."""

from typing import Any

from pydantic_core import from_json
from sqlmodel import Session, col, select

from resolvent.errors import Refusal
from service.schemas import RANKED_OUTCOMES, ComparisonJob, Submission, SubmissionPage, SubmissionSummary
from service.store import queue, workers
from service.store.database import now
from service.store.tables import Archive, Job, Report, Weights
from service.store.tokens import Caller

NOUNS = {"grade": "submission", "compare": "comparison"}


def own_job(session: Session, caller: Caller, id: str, kind: str = "grade") -> Job:
    job = session.exec(select(Job).where(Job.id == id, Job.kind == kind)).first()
    if job is None or not caller.may_open(job.owner):
        raise _not_found(id, kind)
    return job


def submission(session: Session, caller: Caller, id: str) -> Submission:
    """Others see only verdicts that earned a place, and no log: a rejection's reason can quote the source."""
    job, fields = _with_report(session, id, "grade")
    if caller.may_open(job.owner):
        has_weights = job.state == "done" and session.exec(select(Weights.job).where(Weights.job == id)).first()
        return Submission.model_validate(fields | {"has_weights": bool(has_weights)})
    if job.outcome not in RANKED_OUTCOMES:
        raise _not_found(id, "grade")
    return Submission.model_validate(fields | {"log": ""})


def comparison(session: Session, caller: Caller, id: str) -> ComparisonJob:
    job, fields = _with_report(session, id, "compare")
    if not caller.may_open(job.owner):
        raise _not_found(id, "compare")
    return ComparisonJob.model_validate(fields)


def page(session: Session, owner: str, bed: str | None, before: str | None, limit: int) -> SubmissionPage:
    """Paged by the last id seen, so that new submissions shift nothing."""
    owned = select(Job, Report.content).where(Job.owner == owner, Job.kind == "grade", Report.job == Job.id)
    if bed is not None:
        owned = owned.where(Job.bed == bed)
    if before is not None:
        owned = owned.where(col(Job.number) < own_job(session, Caller(owner, operator=False), before).number)
    rows = session.exec(owned.order_by(col(Job.number).desc()).limit(limit + 1)).all()
    places = queue.positions(session) if any(job.state == "queued" for job, _ in rows) else {}
    listed = [
        SubmissionSummary.model_validate(from_json(report) | vars(job) | {"position": places.get(job.id)})
        for job, report in rows[:limit]
    ]
    return SubmissionPage(submissions=listed, next=listed[-1].id if len(rows) > limit else None)


def weights(session: Session, caller: Caller, id: str) -> bytes:
    job = own_job(session, caller, id)
    stored = session.get(Weights, job.id)
    if stored is None:
        cause = "it ended with no score of its own" if job.finished_at else f"it is still {job.state}"
        raise Refusal(404, "no_weights", f"Submission {id} has no weights: {cause}.")
    return stored.content


def archive(session: Session, candidate: str) -> bytes:
    return session.get_one(Archive, candidate).content


def _with_report(session: Session, id: str, kind: str) -> tuple[Job, dict[str, Any]]:
    """One query, so that the state and the report are of one moment."""
    row = session.exec(select(Job, Report.content).where(Job.id == id, Report.job == Job.id)).first()
    if row is None or row[0].kind != kind:
        raise _not_found(id, kind)
    job, fields = row[0], from_json(row[1]) | vars(row[0])
    if job.state == "queued":
        fields |= {"position": queue.position(session, job), "activity": workers.hold_up(session)}
    elif job.state == "running" and (job.lease is None or job.due_at < now(session)):
        fields["activity"] = workers.hold_up(session) or "interrupted, and waiting to be tried again"
    elif job.state != "running":
        fields["activity"] = None
    return job, fields


def _not_found(id: str, kind: str) -> Refusal:
    return Refusal(404, "not_found", f"There is no {NOUNS[kind]} {id} that you may see.")
