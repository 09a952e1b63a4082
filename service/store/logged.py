"""Logged beds in a shared database, so that a worker on another machine needs no shared folder."""

from sqlmodel import Session, col, delete, select

from beds.logs.bed import Card
from service.store.database import Database
from service.store.tables import BedCard, BedPart

PART_BYTES = 8 << 20


def put(database: Database, card: Card, content: bytes) -> None:
    """Each part in a transaction of its own, so that jobs are not held up. The card, written last, offers the bed."""
    for number, start in enumerate(range(0, len(content), PART_BYTES)):
        with database.writing() as session:
            part = content[start : start + PART_BYTES]
            session.merge(BedPart(name=card.name, digest=card.digest, number=number, content=part))
    with database.writing() as session:
        session.merge(BedCard(name=card.name, card=card.model_dump_json()))
        session.exec(delete(BedPart).where(col(BedPart.name) == card.name, col(BedPart.digest) != card.digest))


def remove(session: Session, name: str) -> None:
    session.exec(delete(BedPart).where(col(BedPart.name) == name))
    session.exec(delete(BedCard).where(col(BedCard.name) == name))


def cards(session: Session) -> list[Card]:
    return [Card.model_validate_json(card) for card in session.exec(select(BedCard.card).order_by(BedCard.name))]


def content(session: Session, card: Card) -> bytes:
    parts = select(BedPart.content).where(BedPart.name == card.name, BedPart.digest == card.digest)
    if whole := b"".join(session.exec(parts.order_by(col(BedPart.number)))):
        return whole
    raise LookupError(f"The bed {card.name} has just been removed or replaced.")
