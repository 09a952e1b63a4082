"""The operator's commands. They work on the database, with or without a running server, and raise `SetupError`."""

import socket
from dataclasses import dataclass

from service.settings import Settings
from service.store import regrades, tokens, workers
from service.store.database import Database, has_database
from service.store.tokens import TokenInfo

PRUNED_AT_ONCE = 100  # in one transaction, so that a running server is not held up


@dataclass(frozen=True)
class Pruned:
    submissions: int
    cache_bytes: int


def create_token(settings: Settings, owner: str, operator: bool = False) -> str:
    """Make a token and return its secret, which is not stored. From the first token on, every request needs one."""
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


def prune(settings: Settings, days: float | None = None) -> Pruned:
    """Delete stale caches, and with `days`, the submissions that ended longer ago and are on no leaderboard."""
    from beds.cache import Cache  # these are slow to import, and `worker --health` runs often
    from service.store import storage

    cache_bytes, deleted = Cache(settings.cache).drop_stale(), 0
    if not has_database(settings):
        return Pruned(0, cache_bytes)
    with Database(settings) as database:
        while days is not None:
            with database.writing() as session:
                old = storage.finished_before(session, days, PRUNED_AT_ONCE)
                for job in old:
                    storage.delete_submission(session, job)
            deleted += len(old)
            if len(old) < PRUNED_AT_ONCE:
                break
        with database.writing() as session:
            storage.forget_deleted(session)
        database.compact()
    return Pruned(deleted, cache_bytes)


def worker_is_healthy(settings: Settings) -> bool:
    """Say whether a worker on this machine, or in this container, is alive and can start a sandbox."""
    with Database(settings) as database, database.reading() as session:
        return any(worker.host == socket.gethostname() and not worker.fault for worker in workers.alive(session))
