"""Leaderboards: one for each version of a bed, with declared rules and open submissions each ranked separately.

The best of many tries is mostly luck. So an entry that would lead is not ranked until it has been graded again on a
fresh draw, and that second figure stands. The verdict itself never changes.
"""

from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, false, true
from sqlmodel import Session, col, func, select, update

from beds.bed import Bed
from graders.verdict import BOARDS, Score, Verdict
from resolvent.objectives import OBJECTIVES, ObjectiveName
from service.schemas import RANKED_OUTCOMES, Entry, Leaderboard, Reference
from service.store import ladders, queue
from service.store.database import Now, now
from service.store.tables import SERVICE, BedVersion, Job, Standing

SHOWN_PER_OWNER = 10
CONFIRM_AGAIN_SECONDS = 600  # the least wait after a confirmation that decided nothing

ENTRIES = TypeAdapter(list[Entry])
BEST_FIRST = col(Standing.merit).desc()
IS_CONFIRMED = col(Standing.confirmed) == true()
IS_SHOWN = col(Standing.shown) == true()


def merit(score: Score) -> float:
    """Return the figure that entries are ranked by. It is relative to the floor, so an easy draw gains nothing.

    In closed loop it is always the gain. There the gap is so noisy that some entries have a closure, and some none.
    """
    if score.closure is not None and score.true_simulator is None:
        return score.closure
    return OBJECTIVES[score.objective].sign * (score.value - score.floor)


def record(session: Session, job: Job, verdict: Verdict) -> None:
    """Enter the result of a job that graded a submission, for the first time or again."""
    submission = session.exec(select(Job).where(Job.id == job.subject)).one() if job.subject else job
    digest = verdict.provenance.bed if verdict.provenance else job.bed_digest
    ladders.record(session, submission.owner, verdict, sender=job.owner)
    standing = session.get(Standing, (digest, job.candidate, submission.owner))
    if standing and job.kind == "grade":
        return  # a regrade has already carried this content over to this version
    if verdict.outcome in RANKED_OUTCOMES:
        # A fixed test set has no fresh draw to offer. There the Ladder keeps luck out.
        confirmed = verdict.ladder is not None or (job.kind == "confirm" and digest == job.bed_digest)
        standing = session.merge(standing_for(submission, verdict, confirmed, now(session)))
    elif standing is None:
        return
    elif verdict.outcome == "error" or verdict.code == "time_limit":
        # It ran within the limit once, so the machine may be to blame. Each wait is as long as all the earlier ones.
        waited = now(session) - Entry.model_validate_json(standing.entry).graded_at.timestamp()
        standing.confirm_after = now(session) + max(CONFIRM_AGAIN_SECONDS, waited)
    else:
        session.delete(standing)
    choose_shown(session, digest, standing.board, submission.owner)
    _confirm_next(session, job.bed, digest)


def withdraw(session: Session, submission: Job) -> None:
    """Take a submission off the leaderboard of every version of its bed."""
    entries = select(Standing).where(Standing.candidate == submission.candidate, Standing.owner == submission.owner)
    for standing in session.exec(entries.where(Standing.submission == submission.id)).all():
        session.delete(standing)
        choose_shown(session, standing.bed_digest, standing.board, standing.owner)
        _confirm_next(session, submission.bed, standing.bed_digest)


def standing_for(submission: Job, verdict: Verdict, confirmed: bool, moment: float) -> Standing:
    assert verdict.outcome and verdict.score and verdict.provenance  # noqa: PT018
    entry = Entry(
        rank=None,
        id=submission.id,
        name=verdict.name,
        owner=submission.owner,
        outcome=verdict.outcome,
        score=verdict.score,
        confirmed=confirmed,
        parameters=verdict.counts.parameters if verdict.counts else None,
        seed=verdict.provenance.seed,
        graded_at=datetime.fromtimestamp(moment, UTC),
    )
    return Standing(
        bed_digest=verdict.provenance.bed,
        candidate=submission.candidate,
        owner=submission.owner,
        submission=submission.id,
        board=verdict.board,
        merit=merit(verdict.score),
        confirmed=confirmed,
        entry=entry.model_dump_json(),
    )


def choose_shown(session: Session, digest: str, board: str, owner: str) -> None:
    """Mark the owner's best few entries as shown, and the leader too. So a flood pushes no other owner off."""
    on_board, is_owned = _on_board(digest, board), col(Standing.owner) == owner
    session.exec(update(Standing).where(*on_board, is_owned, IS_SHOWN).values(shown=False))
    best = select(Standing).where(*on_board).order_by(BEST_FIRST)
    for chosen in (best.where(is_owned).limit(SHOWN_PER_OWNER), best.where(IS_CONFIRMED).limit(1)):
        for standing in session.exec(chosen).all():
            standing.shown = True


def graded_beds(session: Session) -> list[str]:
    """Return the name of every bed that has been graded on here."""
    return list(session.exec(select(BedVersion.bed).distinct()))


def versions_with_entries(session: Session) -> set[str]:
    """Return the digest of every version of a bed whose leaderboard is not empty."""
    return set(session.exec(select(Standing.bed_digest).where(IS_SHOWN).distinct()))


def resume_confirmations(session: Session, beds: Iterable[Bed]) -> None:
    """Queue the confirmations that are due on `beds`. Earlier versions of a bed can no longer be graded on."""
    for bed in beds:
        _confirm_next(session, bed.name, bed.digest)


def store_reference(session: Session, bed: str, digest: str, reference: Reference) -> None:
    session.merge(BedVersion(digest=digest, bed=bed, reference=reference.model_dump_json()))


def references(session: Session, bed: str) -> dict[str, Reference]:
    """Return the reference figures of each version of a bed, by its digest."""
    versions = session.exec(select(BedVersion.digest, BedVersion.reference).where(BedVersion.bed == bed))
    return {digest: Reference.model_validate_json(reference) for digest, reference in versions}


def read(session: Session, bed: str, digest: str, objective: ObjectiveName) -> Leaderboard:
    # One row a board: SQLite gives up the GIL at every row, and an embedded worker may be slow to return it.
    shown = select(Standing.board, func.aggregate_strings(col(Standing.entry), ",")).group_by(col(Standing.board))
    stored = dict(session.exec(shown.where(IS_SHOWN, Standing.bed_digest == digest)).all())
    versions = references(session, bed)
    entries, rules, open_entries = (_ranked(stored.get(board, "")) for board in BOARDS)
    return Leaderboard(
        bed=bed,
        digest=digest,
        # An old version's objective may differ.
        objective=(entries or rules or open_entries)[0].score.objective if stored else objective,
        reference=versions.pop(digest, None),
        entries=entries,
        rules=rules,
        open=open_entries,
        other_versions=sorted(versions),
    )


@lru_cache(maxsize=16)
def _ranked(stored: str) -> list[Entry]:
    entries = ENTRIES.validate_json(f"[{stored}]")
    entries.sort(key=lambda entry: (-merit(entry.score), not entry.confirmed, entry.graded_at))
    leader = next((place for place, entry in enumerate(entries) if entry.confirmed), len(entries))
    ranked = [entry.model_copy(update={"rank": rank}) for rank, entry in enumerate(entries[leader:], 1)]
    return ranked + entries[:leader]


def _confirm_next(session: Session, bed: str, digest: str) -> None:
    """Queue one confirmation at a time, best first. Once it is confirmed, most of the others would no longer lead."""
    confirming = select(Job.id).where(queue.IS_UNFINISHED, Job.kind == "confirm", Job.bed_digest == digest)
    if session.exec(confirming.limit(1)).first():
        return
    if best := next(filter(None, (_challenger(session, digest, board) for board in BOARDS)), None):
        job = Job(
            id=queue.new_id(),
            kind="confirm",
            owner=SERVICE,
            bed=bed,
            bed_digest=digest,
            candidate=best.candidate,
            subject=best.submission,
            submitted_at=now(session),
        )
        queue.add(session, job)


def _challenger(session: Session, digest: str, board: str) -> Standing | None:
    on_board = _on_board(digest, board)
    lead = session.exec(select(func.max(Standing.merit)).where(*on_board, IS_CONFIRMED)).one()
    challengers = select(Standing).where(
        *on_board, col(Standing.confirmed) == false(), col(Standing.confirm_after) <= Now()
    )
    if lead is not None:
        challengers = challengers.where(Standing.merit > lead)
    return session.exec(challengers.order_by(BEST_FIRST).limit(1)).first()


def _on_board(digest: str, board: str) -> tuple[ColumnElement[bool], ...]:
    return col(Standing.bed_digest) == digest, col(Standing.board) == board
