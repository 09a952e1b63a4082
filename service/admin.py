"""What the operator does straight on the database, with or without a running server. All may raise `SetupError`."""

import socket

from resolvent.errors import TokenError
from service.settings import Settings
from service.store import regrades, tokens, workers
from service.store.database import Database
from service.store.tokens import TokenInfo

__all__ = ["TokenError", "TokenInfo", "create_token", "list_tokens", "regrade", "revoke_token", "worker_is_healthy"]


def create_token(settings: Settings, owner: str, operator: bool = False) -> str:
    """A new token's secret, which is not stored. From the first token on, every request needs one."""
    with Database(settings) as database, database.writing() as session:
        return tokens.create(session, owner, operator)


def list_tokens(settings: Settings) -> list[TokenInfo]:
    with Database(settings) as database, database.reading() as session:
        return tokens.list_all(session)


def revoke_token(settings: Settings, which: str) -> list[TokenInfo]:
    """Revoke the token with this id or secret, or all of this owner's. Raises `TokenError` if there is none."""
    with Database(settings) as database, database.writing() as session:
        return tokens.revoke(session, which)


def regrade(settings: Settings, bed: str) -> int:
    """Queue a bed's entries to be graded again on its present version, and count them. Raises `UnknownBed`."""
    from service.catalogue import Catalogue  # the beds are slow to import, and nothing else here needs them

    with Database(settings) as database:
        found = Catalogue(settings, database).find(bed)
        with database.writing() as session:
            return regrades.plan(session, found.name, found.digest)


def worker_is_healthy(settings: Settings) -> bool:
    """Whether a worker on this machine, or in this container, is alive and can start a sandbox."""
    with Database(settings) as database, database.reading() as session:
        return any(worker.host == socket.gethostname() and not worker.fault for worker in workers.alive(session))
