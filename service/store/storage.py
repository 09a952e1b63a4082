"""What each owner has stored, and how it is deleted."""

from sqlalchemy import true
from sqlmodel import Session, col, delete, func, or_, select

from service.schemas import UNFINISHED, ComparisonResult
from service.store import board, queue, regrades
from service.store.database import Now
from service.store.tables import Archive, Job, Report, Standing, Weights

DAY = 24 * 3600
ROW_BYTES = 1024  # for a job's own row and its index entries
CANCELLED_SOURCE_BYTES = 8 << 20
LOG_CHARACTERS = 64 << 10


def bytes_of(session: Session, owner: str) -> int:
    """Return the size of the owner's sources, verdicts, logs and weights."""
    size = col(Job.source_bytes) + col(Job.result_bytes) + ROW_BYTES
    return session.exec(select(func.sum(size)).where(Job.owner == owner, Job.result_bytes > 0)).one() or 0


def shortened(log: str) -> str:
    """Return what is stored of a submission's output: its start and its end."""
    if len(log) <= LOG_CHARACTERS:
        return log
    half = LOG_CHARACTERS // 2
    return f"{log[:half]}\n[{len(log) - 2 * half:,} characters are left out]\n{log[-half:]}"


def drop_cancelled_sources(session: Session, owner: str) -> None:
    """Keep the sources of only the owner's latest cancelled submissions, since those may have cost no quota."""
    cancelled = select(Job).where(Job.owner == owner, Job.state == "cancelled", Job.source_bytes > 0)
    kept = 0
    for job in session.exec(cancelled.order_by(col(Job.number).desc())).all():
        kept += job.source_bytes + ROW_BYTES
        if kept > CANCELLED_SOURCE_BYTES and not any(each.state in UNFINISHED for each in _comparisons(session, job)):
            _drop_source(session, job)


def delete_submission(session: Session, job: Job) -> None:
    """Delete a submission's source, verdict, weights, leaderboard entries and comparisons, and stop work on it."""
    for comparison in _comparisons(session, job):
        _erase(session, comparison)
    for regrading in session.exec(select(Job).where(Job.candidate == job.candidate, Job.subject == job.id)).all():
        _erase(session, regrading)
    _erase(session, job)
    _drop_source(session, job)
    board.withdraw(session, job)
    regrades.top_up(session)


def finished_before(session: Session, days: float, limit: int) -> list[Job]:
    """Return up to `limit` submissions that ended more than `days` ago, and that no leaderboard shows."""
    shown = select(Standing.submission).where(col(Standing.shown) == true())
    old = select(Job).where(Job.kind == "grade", Job.state != "deleted", col(Job.finished_at) < Now() - days * DAY)
    return list(session.exec(old.where(col(Job.id).not_in(shown)).limit(limit)))


def forget_deleted(session: Session) -> None:
    """Remove the rows of deleted jobs, once they no longer count against the daily quota."""
    session.exec(delete(Job).where(col(Job.state) == "deleted", col(Job.finished_at) < Now() - DAY))


def _comparisons(session: Session, submission: Job) -> list[Job]:
    has_its_source = or_(Job.candidate == submission.candidate, Job.rival == submission.candidate)
    rows = session.exec(select(Job, Report.content).where(has_its_source, Job.kind == "compare", Report.job == Job.id))
    pairs = [(job, ComparisonResult.model_validate_json(content)) for job, content in rows]
    return [job for job, pair in pairs if submission.id in (pair.first, pair.second)]


def _erase(session: Session, job: Job) -> None:
    """The row stays for a day, so that deleting a job does not give its quota back."""
    if job.finished_at is None:
        queue.close(session, job, "cancelled")
    job.state, job.result_bytes = "deleted", 0
    session.exec(delete(Report).where(col(Report.job) == job.id))
    session.exec(delete(Weights).where(col(Weights.job) == job.id))


def _drop_source(session: Session, job: Job) -> None:
    """Submissions with the same content share one archive, which goes with the last job that needs it."""
    job.source_bytes = 0
    has_its_source = or_(Job.candidate == job.candidate, Job.rival == job.candidate)
    needs_it = or_(Job.source_bytes > 0, queue.IS_UNFINISHED)
    if session.exec(select(Job.id).where(has_its_source, needs_it).limit(1)).first() is None:
        session.exec(delete(Archive).where(col(Archive.candidate) == job.candidate))
