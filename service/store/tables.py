"""The tables. A change here needs a migration.

Times are seconds since 1970 by the database's clock. Users' text is stored only inside JSON, which escapes the NUL
that PostgreSQL refuses.
"""

import json
import re
from typing import TYPE_CHECKING

from sqlalchemy import Dialect, Double, Index, String, TypeDecorator
from sqlmodel import Field, SQLModel

if TYPE_CHECKING:
    from beds.bed import Bed

SERVICE = ""  # the owner of the jobs that the service gives itself


class AsciiJson(TypeDecorator[str]):
    """JSON text that is stored with escapes for all but ASCII, so that a database in any encoding can hold it."""

    impl = String
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and re.sub("[^\0-\x7f]+", lambda found: json.dumps(found[0])[1:-1], value)


class Job(SQLModel, table=True):
    """One piece of work for a worker. `candidate` and `rival` are digests of submissions' content."""

    __table_args__ = (
        Index("job_queue", "state", "turn", "number"),
        Index("job_listing", "owner", "kind", "number"),
        Index("job_quota", "owner", "charged", "submitted_at"),
        Index("job_content", "candidate", "owner"),
        Index("job_rival", "rival"),
        Index("job_storage", "owner", "result_bytes", "source_bytes"),
        Index("job_state", "owner", "state", "source_bytes"),
    )

    number: int | None = Field(default=None, primary_key=True)
    id: str = Field(unique=True)
    kind: str  # "grade" a submission, "compare" two, "confirm" a would-be leader, or "regrade" an entry
    owner: str
    bed: str
    bed_digest: str
    candidate: str
    rival: str | None = None  # the second submission of a comparison
    subject: str | None = None  # the submission whose entry is confirmed or regraded
    state: str = "queued"  # one of the API's states, "deleted", or "planned" for a regrade that is not yet queued
    turn: int = 0  # while it waits: its owner's place in the line
    attempts: int = 0
    postponements: int = 0  # tries that were not counted, because the machine was short of something
    lease: str | None = None
    due_at: float = Field(default=0, sa_type=Double)  # from then on, any worker may take it
    charged: bool = True
    outcome: str | None = None
    submitted_at: float = Field(sa_type=Double)
    started_at: float | None = Field(default=None, sa_type=Double)
    finished_at: float | None = Field(default=None, sa_type=Double)
    grader: str | None = None  # the digest of the code that graded it
    source_bytes: int = 0  # 0 once its source has been dropped
    result_bytes: int = 0  # of its report and its weights
    private_training: bool = False  # only the operator may see what it computed from training episodes
    private_test: bool = False  # the same for test episodes

    def keep_private(self, bed: "Bed") -> None:
        """Record what the bed keeps from submitters. This outlasts the bed, and is never undone."""
        self.private_training |= bed.private
        self.private_test |= bed.private or bed.hindsight  # a log's test set is secret even if the rest is public


class Report(SQLModel, table=True):
    """A job's result so far. It has its own table, so that the queue's rows stay small."""

    job: str = Field(primary_key=True)
    content: str = Field(sa_type=AsciiJson)


class Weights(SQLModel, table=True):
    job: str = Field(primary_key=True)
    content: bytes


class Archive(SQLModel, table=True):
    """A submission's manifest and source. They are kept here so that a worker needs no shared folder."""

    candidate: str = Field(primary_key=True)
    content: bytes


class Standing(SQLModel, table=True):
    """A leaderboard entry: the latest score of one owner's submission on one version of a bed."""

    __table_args__ = (
        Index("standing_leaders", "bed_digest", "board", "confirmed", "merit"),
        Index("standing_owners", "bed_digest", "board", "owner", "merit"),
        Index("standing_shown", "shown", "bed_digest", "board", "owner"),
        Index("standing_content", "candidate", "owner"),
    )

    bed_digest: str = Field(primary_key=True)
    candidate: str = Field(primary_key=True)
    owner: str = Field(primary_key=True)
    submission: str
    board: str  # see `Verdict.board`
    merit: float = Field(sa_type=Double)
    confirmed: bool
    shown: bool = False  # among its owner's best; settled on writing, so that reading a board stays quick
    confirm_after: float = Field(default=0, sa_type=Double)
    entry: str = Field(sa_type=AsciiJson)


class LadderBest(SQLModel, table=True):
    """The best score that an owner has been told on one version of a bed whose test set is fixed."""

    owner: str = Field(primary_key=True)
    bed_digest: str = Field(primary_key=True)
    board: str = Field(primary_key=True)
    bed: str
    score: str


class LadderMisses(SQLModel, table=True):
    """How many of an owner's submissions to a bed did not climb its Ladder."""

    owner: str = Field(primary_key=True)
    bed: str = Field(primary_key=True)
    count: int


class BedVersion(SQLModel, table=True):
    """A version of a bed that was graded on here, with its floor, ceiling and reference scores."""

    digest: str = Field(primary_key=True)
    bed: str
    reference: str


class BedCard(SQLModel, table=True):
    """A bed on offer that the operator made of a log or a task."""

    name: str = Field(primary_key=True)
    card: str = Field(sa_type=AsciiJson)


class BedPart(SQLModel, table=True):
    """A piece of such a bed's episodes, or of the archive of its task's files."""

    name: str = Field(primary_key=True)
    digest: str = Field(primary_key=True)
    number: int = Field(primary_key=True)
    content: bytes


class RemovedBed(SQLModel, table=True):
    """Such a bed that was removed or replaced. A worker that has its files deletes them."""

    digest: str = Field(primary_key=True)


class Secret(SQLModel, table=True):
    name: str = Field(primary_key=True)
    value: str


class Token(SQLModel, table=True):
    digest: str = Field(primary_key=True)
    id: str = Field(unique=True)
    owner: str
    operator: bool
    created_at: float = Field(sa_type=Double)
    revoked_at: float | None = Field(default=None, sa_type=Double)


class Presence(SQLModel, table=True):
    """A worker's last sign of life."""

    worker: str = Field(primary_key=True)
    host: str
    expires_at: float = Field(sa_type=Double)
    activity: str | None = None
    fault: str | None = None  # why it cannot grade at all
    missing_beds: str = ""  # the beds that have jobs but that it cannot load, separated by spaces
