"""The queue: whose turn it is, and who holds each job.

A worker holds a job by a lease, which it keeps renewing. A job whose lease lapses is due again, and its next taker
gets a new lease, so whatever the old holder still writes is ignored. Its state stays `running` meanwhile.
"""

import secrets

from sqlalchemy import tuple_
from sqlmodel import Session, col, func, select, update

from graders.verdict import Record
from service.schemas import UNFINISHED
from service.store.database import Now, now
from service.store.tables import Job, Report

IS_QUEUED = col(Job.state) == "queued"
IS_UNFINISHED = col(Job.state).in_(UNFINISHED)


def new_id() -> str:
    return secrets.token_hex(10)


def next_turn(session: Session, owner: str) -> int:
    """Owners take turns: a job joins the first round in which its owner has none, so a flood delays only its sender."""
    turns = session.exec(select(Job.owner, func.min(Job.turn), func.max(Job.turn)).where(IS_QUEUED).group_by(Job.owner))
    spans = {name: (first, last) for name, first, last in turns}
    return spans[owner][1] + 1 if owner in spans else min((first for first, _ in spans.values()), default=0)


def add(session: Session, job: Job, report: Record | None = None) -> Job:
    job.turn = next_turn(session, job.owner)
    session.add(job)
    if report is not None:
        session.add(Report(job=job.id, content=report.model_dump_json()))
    return job


def position(session: Session, job: Job) -> int | None:
    if job.state != "queued":
        return None
    not_behind = tuple_(col(Job.turn), col(Job.number)) <= (job.turn, job.number)
    return session.exec(select(func.count()).where(IS_QUEUED, not_behind)).one()


def positions(session: Session) -> dict[str, int]:
    in_order = session.exec(select(Job.id).where(IS_QUEUED).order_by(col(Job.turn), col(Job.number)))
    return {id: place for place, id in enumerate(in_order, 1)}


def next_due(session: Session) -> Job | None:
    """An interrupted job goes before any that has not started."""
    for state in ("running", "queued"):
        due = select(Job).where(Job.state == state, col(Job.due_at) <= Now())
        if job := session.exec(due.order_by(col(Job.turn), col(Job.number)).limit(1)).first():
            return job
    return None


def lease(session: Session, job: Job, seconds: float) -> None:
    moment = now(session)
    job.state, job.lease, job.due_at = "running", new_id(), moment + seconds
    job.started_at = job.started_at or moment
    job.attempts += 1


def still_held(session: Session, taken: Job) -> Job | None:
    """The job's row, unless it has been cancelled, finished or given to another since it was `taken`."""
    job = session.get(Job, taken.number)
    return job if job and job.state == "running" and job.lease == taken.lease else None


def release(session: Session, job: Job, delay: float = 0) -> None:
    job.lease, job.due_at = None, now(session) + delay


def write_report(session: Session, job: Job, report: Record) -> None:
    session.exec(update(Report).where(col(Report.job) == job.id).values(content=report.model_dump_json()))


def close(session: Session, job: Job, state: str, outcome: str | None = None) -> None:
    job.charged = job.attempts > 0 and outcome != "error"
    job.state, job.outcome, job.lease, job.finished_at = state, outcome, None, now(session)


def count_unfinished(session: Session) -> dict[str, int]:
    counts = session.exec(select(Job.state, func.count()).where(IS_UNFINISHED).group_by(Job.state))
    return dict.fromkeys(UNFINISHED, 0) | dict(counts.all())


def finished_among(session: Session, ids: set[str]) -> set[str]:
    return ids - set(session.exec(select(Job.id).where(col(Job.id).in_(ids), IS_UNFINISHED)))
