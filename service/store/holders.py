"""Tells a worker that is paused from one that has died. Both let their lease lapse.

A worker holds a lock for as long as it has a job. The kernel, or PostgreSQL, keeps the lock of a paused process, and
releases that of a dead one.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import BigInteger, Engine, cast, func, select
from sqlalchemy.exc import DBAPIError
from sqlmodel import Session

from service.store.tables import Job


@contextmanager
def holding(engine: Engine, job: Job) -> Iterator[None]:
    """Hold the lock of the job's present lease."""
    if engine.dialect.name == "sqlite":
        file = _lock_file(engine, job)
        try:
            with FileLock(file):
                yield
        finally:
            file.unlink(missing_ok=True)
        return
    connection = engine.connect()
    try:
        connection.execute(select(func.pg_advisory_xact_lock(cast(_lock_key(job), BigInteger))))
        yield
    finally:
        with suppress(DBAPIError):  # the database has restarted, which released the lock
            connection.close()


def is_alive(session: Session, job: Job) -> bool:
    """Say whether the process that was given the job's present lease still holds its lock."""
    connection = session.connection()
    if connection.dialect.name != "sqlite":
        return not connection.scalar(select(func.pg_try_advisory_xact_lock(cast(_lock_key(job), BigInteger))))
    file = _lock_file(connection.engine, job)
    try:
        with FileLock(file, blocking=False):
            pass
    except Timeout:
        return True
    file.unlink(missing_ok=True)
    return False


def _lock_file(engine: Engine, job: Job) -> Path:
    return Path(f"{engine.url.database}.{job.lease}.lock")


def _lock_key(job: Job) -> int:
    return int(str(job.lease)[:15], 16)
