"""Taking in submissions and comparisons, within each owner's quota and the queue's limit."""

import io
import math
import zipfile

from sqlmodel import Session, col, func, or_, select

from beds.bed import Bed
from graders.intake.source import RankerSource
from graders.verdict import Verdict
from resolvent.errors import Refusal
from service.schemas import ComparisonResult
from service.settings import Settings
from service.store import queue
from service.store.database import now
from service.store.tables import SERVICE, Archive, Job

DAY = 24 * 3600
QUEUE_RETRY_SECONDS = 10


def repack(candidate: RankerSource) -> bytes:
    """Only what is graded is kept, and none of the upload's litter."""
    manifest = candidate.manifest.model_dump_json(exclude_defaults=True).encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in {"manifest.json": manifest, **candidate.sources}.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def earlier_submission(session: Session, owner: str, candidate: RankerSource, bed: Bed) -> Job | None:
    """The same content gets the same verdict, not a new draw, unless that was an error or was cancelled."""
    same = select(Job).where(Job.candidate == candidate.digest, Job.owner == owner, Job.bed_digest == bed.digest)
    stands = or_(col(Job.outcome).is_(None), Job.outcome != "error")
    return next(
        (job for job in session.exec(same.where(Job.state != "cancelled", stands)) if job.kind == "grade"), None
    )


def submit(session: Session, settings: Settings, owner: str, candidate: RankerSource, archive: bytes, bed: Bed) -> Job:
    job = _admit(session, settings, "grade", owner, bed, candidate.digest)
    if session.exec(select(Archive.candidate).where(Archive.candidate == candidate.digest)).first() is None:
        session.add(Archive(candidate=candidate.digest, content=archive))
    manifest = candidate.manifest
    verdict = Verdict(name=manifest.name, bed=bed.name, learned=manifest.learned, description=manifest.description)
    return queue.add(session, job, verdict)


def compare(session: Session, settings: Settings, owner: str, first: Job, second: Job, bed: Bed) -> Job:
    job = _admit(session, settings, "compare", owner, bed, first.candidate)
    job.rival = second.candidate
    return queue.add(session, job, ComparisonResult(first=first.id, second=second.id, bed=bed.name))


def _admit(session: Session, settings: Settings, kind: str, owner: str, bed: Bed, candidate: str) -> Job:
    moment = now(session)
    _check_daily_quota(session, settings.daily_quota, owner, moment)
    _check_room(session, settings, owner)
    return Job(
        id=queue.new_id(),
        kind=kind,
        owner=owner,
        bed=bed.name,
        bed_digest=bed.digest,
        candidate=candidate,
        submitted_at=moment,
    )


def _check_daily_quota(session: Session, quota: int, owner: str, moment: float) -> None:
    charged = select(Job.submitted_at).where(Job.owner == owner, col(Job.charged), Job.submitted_at > moment - DAY)
    blocking = session.exec(charged.order_by(col(Job.submitted_at).desc()).offset(quota - 1).limit(1)).first()
    if blocking is not None:
        seconds = math.ceil(blocking + DAY - moment)
        reason = f"You have used your quota of {quota:,} jobs in 24 hours. The next is free in {seconds:,} s."
        raise Refusal(429, "over_quota", reason, seconds)


def _check_room(session: Session, settings: Settings, owner: str) -> None:
    counts = dict(session.exec(select(Job.owner, func.count()).where(queue.IS_UNFINISHED).group_by(Job.owner)).all())
    counts.pop(SERVICE, None)  # a regrade must not shut users out
    if counts.get(owner, 0) >= settings.owner_queue:
        reason = f"You have {counts[owner]:,} unfinished jobs, which is the limit. Wait for one, or cancel one."
        raise Refusal(429, "too_many_waiting", reason, QUEUE_RETRY_SECONDS)
    if sum(counts.values()) >= settings.queue_limit:
        reason = f"The queue is full, with {settings.queue_limit:,} jobs. Try again shortly."
        raise Refusal(503, "queue_full", reason, QUEUE_RETRY_SECONDS)
