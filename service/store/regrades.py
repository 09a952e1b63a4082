"""The operator's regrade. Its jobs are only `planned` at first, and join the queue a few at a time."""

from sqlalchemy import insert
from sqlmodel import Session, col, delete, func, select

from service.schemas import RANKED_OUTCOMES, UNFINISHED
from service.store import queue
from service.store.database import now
from service.store.tables import SERVICE, Job

AT_ONCE = 16


def plan(session: Session, bed: str, digest: str) -> int:
    """Plan a job for every submission that ever earned a place on the bed, in any version, and count them."""
    pending = select(Job.subject).where(col(Job.state).in_(("planned", *UNFINISHED)), Job.kind == "regrade")
    under_way = set(session.exec(pending))
    earned = select(Job.owner, Job.candidate, Job.id).where(Job.kind == "grade", Job.state == "done", Job.bed == bed)
    earned = earned.where(col(Job.outcome).in_(RANKED_OUTCOMES)).order_by(col(Job.number))
    latest = {(owner, candidate): id for owner, candidate, id in session.exec(earned)}
    shared = {"kind": "regrade", "owner": SERVICE, "bed": bed, "bed_digest": digest, "submitted_at": now(session)}
    rows = [
        shared | {"id": queue.new_id(), "state": "planned", "candidate": candidate, "subject": id}
        for (_, candidate), id in latest.items()
        if id not in under_way
    ]
    if rows:
        session.connection().execute(insert(Job), rows)
    top_up(session)
    return len(rows)


def cancel_planned(session: Session, bed: str) -> None:
    session.exec(delete(Job).where(col(Job.state) == "planned", col(Job.bed) == bed))


def top_up(session: Session) -> None:
    """Move planned jobs into the queue, until it holds `AT_ONCE` of them."""
    in_queue = session.exec(select(func.count()).where(queue.IS_UNFINISHED, Job.kind == "regrade")).one()
    planned = select(Job).where(Job.state == "planned").order_by(*queue.IN_ORDER)
    for job in session.exec(planned.limit(max(AT_ONCE - in_queue, 0))).all():
        job.turn = queue.turn_of(session, SERVICE)
        job.state, job.submitted_at = "queued", now(session)
