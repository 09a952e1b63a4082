"""Taking in submissions and comparisons, within each owner's quota and the queue's limit."""

import hashlib
import io
import math
import zipfile

from sqlmodel import Session, col, func, select

from beds.bed import Bed
from graders.intake.archive import LARGE_FILE_BYTES
from graders.intake.source import RankerSource
from graders.verdict import Verdict
from resolvent.errors import Refusal
from sandbox.environment import grader_digest
from service.schemas import ComparisonResult
from service.settings import Settings
from service.store import queue, storage, views
from service.store.database import now
from service.store.storage import DAY
from service.store.tables import SERVICE, Archive, Job, Report

QUEUE_RETRY_SECONDS = 10


def repack(source: RankerSource) -> bytes:
    """Return a zip archive of only what is graded: the manifest and the source's files."""
    manifest = source.manifest.model_dump_json(exclude_defaults=True).encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compresslevel=1 if source.manifest.is_open else None) as archive:
        for name, content in {"manifest.json": manifest, **source.sources}.items():
            is_large = len(content) > LARGE_FILE_BYTES
            archive.writestr(name, content, zipfile.ZIP_STORED if is_large else zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def earlier_submission(session: Session, owner: str, source: RankerSource, bed: Bed) -> Job | None:
    """Return the owner's submission of the same content, if its verdict stands in place of a new draw.

    An error does not stand, and neither does a rejection by another version of the grader.
    """
    same = select(Job).where(Job.candidate == source.digest, Job.owner == owner, Job.bed_digest == bed.digest)
    for job in session.exec(same.where(col(Job.state).not_in(("cancelled", "deleted")))).all():
        is_outdated = job.outcome == "rejected" and job.grader != grader_digest()
        if job.kind == "grade" and job.outcome != "error" and not is_outdated:
            return job
    return None


def submit(session: Session, settings: Settings, owner: str, source: RankerSource, archive: bytes, bed: Bed) -> Job:
    """Queue a submission. Raises `Refusal` if the owner or the queue is over a limit."""
    job = _admit(session, settings, "grade", owner, bed, source.digest, len(archive))
    if session.exec(select(Archive.candidate).where(Archive.candidate == source.digest)).first() is None:
        session.add(Archive(candidate=source.digest, content=archive))
    verdict = Verdict(bed=bed.name, **source.manifest.shown())
    return queue.add(session, job, verdict)


def compare(
    session: Session, settings: Settings, owner: str, first: Job, second: Job, bed: Bed, key: str | None
) -> tuple[Job, bool]:
    """Queue a comparison, and return it with whether it is an earlier one. Raises `Refusal`.

    A call is a repeat if it has the same idempotency `key` or, with no key, if the same comparison is unfinished.
    """
    id = hashlib.sha256(repr((owner, first.id, second.id, key)).encode()).hexdigest()[:20] if key else queue.new_id()
    same = (Job.id == id,) if key else (queue.IS_UNFINISHED, Job.owner == owner, Job.rival == second.candidate)
    for earlier, content in session.exec(select(Job, Report.content).where(*same, Report.job == Job.id)).all():
        pair = ComparisonResult.model_validate_json(content)
        if (pair.first, pair.second) == (first.id, second.id):
            return earlier, True
    for submission in (first, second):
        views.source(session, submission)
    job = _admit(session, settings, "compare", owner, bed, first.candidate, 0)
    job.id, job.rival = id, second.candidate
    return queue.add(session, job, ComparisonResult(first=first.id, second=second.id, bed=bed.name)), False


def _admit(session: Session, settings: Settings, kind: str, owner: str, bed: Bed, digest: str, size: int) -> Job:
    moment = now(session)
    _check_daily_quota(session, settings.daily_quota, owner, moment)
    _check_storage(session, settings.owner_storage_mib, owner, size)
    _check_room(session, settings, owner)
    job = Job(
        id=queue.new_id(),
        kind=kind,
        owner=owner,
        bed=bed.name,
        bed_digest=bed.digest,
        candidate=digest,
        submitted_at=moment,
        source_bytes=size,
    )
    job.keep_private(bed)
    return job


def _check_storage(session: Session, limit_mib: int, owner: str, more: int) -> None:
    if (total := storage.bytes_of(session, owner) + more) > limit_mib << 20:
        raise Refusal(
            403,
            "storage_quota",
            f"With this you would store {total / 2**20:,.1f} MiB, over your limit of {limit_mib:,} MiB. "
            "Delete submissions that you no longer need, with DELETE /verdict/ID or `Client.delete`.",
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
