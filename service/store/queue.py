"""The queue: whose turn it is, and which worker holds each job.

Owners stand in a line. The owner at its front has one job taken and goes to its back, so an owner's next job waits
for at most one job of each other owner. All of an owner's waiting jobs have the same `turn`, their place in that line.

A worker holds a job by a lease, which it keeps renewing. A job whose lease lapses is due again, and its next taker
gets a new lease, so whatever the old holder still writes is ignored. Its state stays `running` meanwhile.
"""

import secrets
from collections import Counter
from collections.abc import Collection

from sqlmodel import Session, and_, col, func, select, update

from graders.verdict import Record
from service.schemas import UNFINISHED
from service.store.database import Now, now
from service.store.tables import Job, Report

PRIVATE_REPORT_BYTES = 16 << 10  # what each report on a private bed counts for

IS_UNFINISHED = col(Job.state).in_(UNFINISHED)
IS_WAITING = and_(IS_UNFINISHED, col(Job.lease).is_(None))  # for its first try, or for another
IS_HELD = and_(col(Job.state) == "running", col(Job.lease).is_not(None))
IN_ORDER = (col(Job.turn), col(Job.number))


def new_id() -> str:
    return secrets.token_hex(10)


def turn_of(session: Session, owner: str) -> int:
    """Return the owner's place in the line. An owner with no waiting job joins at the back."""
    turn = session.exec(select(Job.turn).where(IS_WAITING, Job.owner == owner).limit(1)).first()
    return _back_of_line(session) if turn is None else turn


def add(session: Session, job: Job, report: Record | None = None) -> Job:
    job.turn = turn_of(session, job.owner)
    session.add(job)
    if report is not None:
        session.add(Report(job=job.id, content=(content := report.model_dump_json())))
        job.result_bytes = len(content.encode())
    return job


def position(session: Session, job: Job) -> int:
    """Return a waiting job's place in the queue, from 1."""
    earlier = select(func.count()).where(IS_WAITING, Job.owner == job.owner, col(Job.number) < job.number)
    rounds = session.exec(earlier).one()
    line = session.exec(select(func.min(Job.turn), func.count()).where(IS_WAITING).group_by(Job.owner))
    return sum(min(count, rounds + (turn <= job.turn)) for turn, count in line)


def positions(session: Session) -> dict[str, int]:
    """Return the place of every waiting job, by its id."""
    counts: Counter[str] = Counter()
    rounds = {}
    for id, owner in session.exec(select(Job.id, Job.owner).where(IS_WAITING).order_by(*IN_ORDER)):
        counts[owner] += 1
        rounds[id] = counts[owner]
    return {id: place for place, id in enumerate(sorted(rounds, key=rounds.__getitem__), 1)}


def next_due(session: Session, beds: Collection[str] | None = None) -> Job | None:
    """Return the next job on one of `beds`, or on any bed. A job whose worker was lost goes before all that wait."""
    for condition in (IS_HELD, IS_WAITING):
        due = select(Job).where(condition, col(Job.due_at) <= Now())
        if beds is not None:
            due = due.where(col(Job.bed).in_(list(beds)))
        if job := session.exec(due.order_by(*IN_ORDER).limit(1)).first():
            return job
    return None


def beds_in_demand(session: Session) -> list[str]:
    """Return the names of the beds that have unfinished jobs."""
    return list(session.exec(select(Job.bed).where(IS_UNFINISHED).distinct()))


def lease(session: Session, job: Job, seconds: float) -> None:
    """Give the job to a worker for `seconds`. If it was waiting, its owner goes to the back of the line."""
    if job.lease is None:
        session.exec(update(Job).where(IS_WAITING, col(Job.owner) == job.owner).values(turn=_back_of_line(session)))
    moment = now(session)
    job.state, job.lease, job.due_at = "running", new_id(), moment + seconds
    job.started_at = job.started_at or moment
    job.attempts += 1


def still_held(session: Session, taken: Job) -> Job | None:
    """Return the job's row, unless it has been cancelled, finished or given to another worker since it was `taken`."""
    job = session.get(Job, taken.number)
    return job if job and job.state == "running" and job.lease == taken.lease else None


def release(session: Session, job: Job, delay: float) -> None:
    """Have a held job wait for `delay` seconds, and then for its owner's turn."""
    job.turn = turn_of(session, job.owner)
    job.lease, job.due_at = None, now(session) + delay


def end_lease(session: Session, job: Job) -> None:
    """Take the job from its worker, and keep it at the front of the queue."""
    job.lease, job.due_at = new_id(), now(session)


def write_report(session: Session, job: Job, report: Record) -> None:
    content = report.model_dump_json()
    if session.exec(update(Report).where(col(Report.job) == job.id).values(content=content)).rowcount:
        # The storage quota tells an owner this size, which a submission could choose by the episodes that it saw.
        job.result_bytes = PRIVATE_REPORT_BYTES if job.private_test else len(content.encode())


def close(session: Session, job: Job, state: str, outcome: str | None = None) -> None:
    job.charged = job.attempts > 0 and outcome != "error"
    job.state, job.outcome, job.lease, job.finished_at = state, outcome, None, now(session)


def count_unfinished(session: Session) -> dict[str, int]:
    counts = session.exec(select(Job.state, func.count()).where(IS_UNFINISHED).group_by(Job.state))
    return dict.fromkeys(UNFINISHED, 0) | dict(counts.all())


def finished_among(session: Session, ids: set[str]) -> set[str]:
    return ids - set(session.exec(select(Job.id).where(col(Job.id).in_(ids), IS_UNFINISHED)))


def _back_of_line(session: Session) -> int:
    return (session.exec(select(func.max(Job.turn)).where(IS_WAITING)).one() or 0) + 1
