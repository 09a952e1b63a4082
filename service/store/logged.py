"""The beds of logs and of tasks in a shared database, so that a worker on another machine needs no shared folder."""

from pydantic import TypeAdapter
from sqlmodel import Session, col, delete, select

from beds.logs.bed import Card, logged_bed
from beds.task_bed import TaskCard, task_bed
from service.store.database import Database
from service.store.tables import BedCard, BedPart, RemovedBed

AnyCard = Card | TaskCard

PART_BYTES = 8 << 20
CARDS: TypeAdapter[AnyCard] = TypeAdapter(AnyCard)


def put(database: Database, card: AnyCard, content: bytes) -> None:
    """Store a bed, in place of any of its name. If that fails, the old one stays and nothing of the new is left.

    Each part has a transaction of its own, so that jobs are not held up. The card, written last, offers the bed.
    """
    try:
        for number, start in enumerate(range(0, len(content), PART_BYTES)):
            with database.writing() as session:
                part = content[start : start + PART_BYTES]
                session.merge(BedPart(name=card.name, digest=card.digest, number=number, content=part))
        with database.writing() as session:
            _remove_card(session, card.name)
            session.exec(delete(RemovedBed).where(col(RemovedBed.digest) == _version(card)))
            session.add(BedCard(name=card.name, card=card.model_dump_json()))
    finally:
        with database.writing() as session:
            offered = [each.digest for each in cards(session) if each.name == card.name]
            session.exec(delete(BedPart).where(col(BedPart.name) == card.name, col(BedPart.digest).not_in(offered)))


def remove(session: Session, name: str) -> None:
    _remove_card(session, name)
    session.exec(delete(BedPart).where(col(BedPart.name) == name))


def removed_versions(session: Session) -> set[str]:
    """Return the `Bed.digest` of every bed that was removed or replaced."""
    return set(session.exec(select(RemovedBed.digest)))


def cards(session: Session) -> list[AnyCard]:
    return [CARDS.validate_json(card) for card in session.exec(select(BedCard.card).order_by(BedCard.name))]


def content(session: Session, card: AnyCard) -> bytes:
    parts = select(BedPart.content).where(BedPart.name == card.name, BedPart.digest == card.digest)
    if whole := b"".join(session.exec(parts.order_by(col(BedPart.number)))):
        return whole
    raise LookupError(f"The bed {card.name} has just been removed or replaced.")


def _remove_card(session: Session, name: str) -> None:
    if stored := session.get(BedCard, name):
        session.merge(RemovedBed(digest=_version(CARDS.validate_json(stored.card))))
        session.delete(stored)
        session.flush()


def _version(card: AnyCard) -> str:
    bed = task_bed(card) if isinstance(card, TaskCard) else logged_bed(card, lambda cache: cache.folder)
    return bed.digest  # no file is read
