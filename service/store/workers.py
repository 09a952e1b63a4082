"""Which workers are alive, and what they are doing."""

from collections.abc import Sequence

from sqlmodel import Session, col, delete, select

from service.store.database import Now
from service.store.tables import Presence


def announce(session: Session, presence: Presence) -> None:
    session.exec(delete(Presence).where(col(Presence.expires_at) < Now()))
    session.merge(presence)


def withdraw(session: Session, worker: str) -> None:
    session.exec(delete(Presence).where(col(Presence.worker) == worker))


def alive(session: Session) -> Sequence[Presence]:
    return session.exec(select(Presence).where(col(Presence.expires_at) >= Now())).all()


def healthy(session: Session) -> list[Presence]:
    return [worker for worker in alive(session) if not worker.fault]


def reason_for_waiting(session: Session, bed: str) -> str | None:
    """Return what a job on `bed` waits for, if that is anything but its turn."""
    workers = alive(session)
    if not workers:
        return "waiting for a worker: none is running"
    if all(worker.fault for worker in workers):
        return f"waiting for a worker that can grade: {workers[0].fault}"
    able = [worker for worker in workers if not worker.fault and bed not in worker.missing_beds.split()]
    if not able:
        return f"waiting for a worker that has the bed {bed}"
    return able[0].activity if all(worker.activity for worker in able) else None
