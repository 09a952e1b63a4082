"""Connections to SQLite or PostgreSQL, the database's clock, and migration at start."""

import errno
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from filelock import FileLock
from sqlalchemy import URL, Double, Engine, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError, InterfaceError, InternalError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement
from sqlmodel import Session, create_engine, select

from resolvent.errors import SetupError
from service.settings import Settings

OUTAGES = (OperationalError, InterfaceError, InternalError, PoolTimeout)
WRITE_LOCK = 0xDAEDA1
CONNECTIONS = 8
SQLITE_FILE = "daedalus.db"


class Now(FunctionElement[float]):
    """The database's clock, in seconds since 1970. It times the leases, so workers' clocks need not agree."""

    type = Double()
    inherit_cache = True


@compiles(Now, "sqlite")
def _now_in_sqlite(*element: object, **options: object) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(Now, "postgresql")
def _now_in_postgresql(*element: object, **options: object) -> str:
    return "CAST(EXTRACT(EPOCH FROM statement_timestamp()) AS DOUBLE PRECISION)"


def now(session: Session) -> float:
    return session.exec(select(Now())).one()


def is_disk_full(error: BaseException) -> bool:
    """Say whether the operating system, SQLite or PostgreSQL raised `error` for lack of disk space."""
    cause = getattr(error, "orig", error)
    return (
        getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        or getattr(cause, "sqlite_errorcode", None) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)
        or getattr(cause, "sqlstate", None) == "53100"
    )


def describe_outage(error: BaseException) -> str:
    """Return one sentence on why the database could not be used."""
    cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
    return f"The database's disk is full ({cause})." if is_disk_full(error) else f"Cannot use the database ({cause})."


def has_database(settings: Settings) -> bool:
    """Say whether there is a database to open. Someone who has only graded locally has none."""
    return settings.database_url is not None or (settings.data / SQLITE_FILE).exists()


class Database:
    """An open database, migrated to the present schema. Raises `SetupError` if it cannot be opened."""

    def __init__(self, settings: Settings) -> None:
        self._writer = threading.Lock()  # threads queue here, as SQLite would make them sleep and try again
        try:
            self.engine = _engine(_url(settings))
            self._migrate()
        except (DBAPIError, OSError) as error:
            advice = (
                "Free some space."
                if is_disk_full(error)
                else "Check DAEDALUS_DATABASE_URL, or for SQLite, DAEDALUS_DATA."
            )
            raise SetupError(f"{describe_outage(error)} {advice}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.engine.dispose()

    def reading(self) -> Session:
        return Session(self.engine, autoflush=False)

    @contextmanager
    def writing(self) -> Iterator[Session]:
        """A transaction that no other overlaps, in any process, so what it has read stays true until it commits."""
        with self._writer, Session(self.engine, expire_on_commit=False) as session, session.begin():
            if self.engine.dialect.name == "sqlite":
                session.connection().execute(text("BEGIN IMMEDIATE"))
            else:
                # A worker that freezes or is cut off must not keep the lock.
                session.connection().execute(text("SET LOCAL idle_in_transaction_session_timeout = '15s'"))
                session.connection().execute(text(f"SELECT pg_advisory_xact_lock({WRITE_LOCK})"))
            yield session

    def compact(self, *tables: str) -> None:
        """Rewrite the files without their deleted rows: all of SQLite's, or those of PostgreSQL's `tables`."""
        with self._writer, self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            if self.engine.dialect.name == "sqlite":
                connection.execute(text("VACUUM"))
                connection.execute(text("PRAGMA wal_checkpoint(TRUNCATE)"))
            elif tables:
                connection.execute(text(f"VACUUM FULL {', '.join(tables)}"))

    def _migrate(self) -> None:
        with self.engine.connect() as connection:
            is_new = not inspect(connection).has_table("alembic_version")
            if not is_new and connection.scalar(text("SELECT version_num FROM alembic_version")) == _newest_revision():
                return
        from alembic import command  # here, since it is slow to import and seldom needed
        from alembic.config import Config
        from alembic.util import CommandError

        with self.writing() as session:
            config = Config(attributes={"connection": session.connection()})
            config.set_main_option("script_location", "service.store:migrations")
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                raise SetupError(f"The database is from a newer daedalus ({error}). Upgrade this one.") from None


def _newest_revision() -> str:
    """A migration's file name starts with its revision."""
    return max(file.name.partition("_")[0] for file in Path(__file__).parent.glob("migrations/versions/[0-9]*.py"))


def _url(settings: Settings) -> URL:
    if settings.database_url is None:
        settings.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        return URL.create("sqlite", database=str(settings.data.absolute() / SQLITE_FILE))
    try:
        url = make_url(settings.database_url)
    except (ArgumentError, ValueError):
        url = URL.create("unreadable")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise SetupError("DAEDALUS_DATABASE_URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE.")


def _engine(url: URL) -> Engine:
    options = {"pool_size": CONNECTIONS, "pool_timeout": 10, "hide_parameters": True}
    if url.get_backend_name() == "postgresql":
        timeouts = {"connect_timeout": 5, "keepalives_idle": 10, "keepalives_interval": 2, "tcp_user_timeout": 20_000}
        return create_engine(
            url,
            pool_pre_ping=True,
            isolation_level="READ COMMITTED",  # at a stricter default, a writer would read from before it got the lock
            connect_args=timeouts | {"client_encoding": "utf8"},  # or a SQL_ASCII database would answer in bytes
            **options,
        )
    file = Path(str(url.database))
    if not file.exists():
        file.touch(mode=0o600)  # it holds every owner's code
    engine = create_engine(url, connect_args={"timeout": 30}, **options)
    event.listen(engine, "connect", _make_durable)
    # Under WAL, readers never wait for the writer. Of two that switch to it at once, one would fail and not wait.
    with FileLock(f"{file}.lock"), engine.connect() as connection:
        connection.execute(text("PRAGMA journal_mode = WAL"))
    return engine


def _make_durable(connection: Any, record: object) -> None:
    connection.execute("PRAGMA synchronous = FULL")  # a submission that got its 202 outlives a power cut
