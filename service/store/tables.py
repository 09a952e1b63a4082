"""The tables. A change here needs a migration.

Times are seconds since 1970 by the database's clock. Users' text is stored only inside JSON, which escapes the NUL
that PostgreSQL refuses.
"""

from sqlalchemy import Double, Index
from sqlmodel import Field, SQLModel

SERVICE = ""  # the owner of the jobs that the service gives itself


class Job(SQLModel, table=True):
    __table_args__ = (
        Index("job_queue", "state", "turn", "number"),
        Index("job_listing", "owner", "kind", "number"),
        Index("job_quota", "owner", "charged", "submitted_at"),
        Index("job_content", "candidate", "owner"),
    )

    number: int | None = Field(default=None, primary_key=True)
    id: str = Field(unique=True)
    kind: str  # "grade" a submission, "compare" two, "confirm" a would-be leader, or "regrade" an entry
    owner: str
    bed: str
    bed_digest: str
    candidate: str
    rival: str | None = None  # the second candidate of a comparison
    subject: str | None = None  # the submission whose entry is confirmed or regraded
    state: str = "queued"  # one of the API's states, or for a regrade that is not yet in the queue, "planned"
    turn: int = 0
    attempts: int = 0
    lease: str | None = None
    due_at: float = Field(default=0, sa_type=Double)  # from then on, any worker may take it
    charged: bool = True
    outcome: str | None = None
    submitted_at: float = Field(sa_type=Double)
    started_at: float | None = Field(default=None, sa_type=Double)
    finished_at: float | None = Field(default=None, sa_type=Double)


class Report(SQLModel, table=True):
    """A job's result so far. Apart from `Job`, so that the queue's rows stay small."""

    job: str = Field(primary_key=True)
    content: str


class Weights(SQLModel, table=True):
    job: str = Field(primary_key=True)
    content: bytes


class Archive(SQLModel, table=True):
    """Candidates are kept here so that a worker needs no shared folder."""

    candidate: str = Field(primary_key=True)
    content: bytes


class Standing(SQLModel, table=True):
    """The figure that stands for one owner's candidate on one version of a bed."""

    __table_args__ = (
        Index("standing_leaders", "bed_digest", "learned", "confirmed", "merit"),
        Index("standing_owners", "bed_digest", "learned", "owner", "merit"),
        Index("standing_shown", "shown", "bed_digest", "learned", "owner"),
    )

    bed_digest: str = Field(primary_key=True)
    candidate: str = Field(primary_key=True)
    owner: str = Field(primary_key=True)
    submission: str
    learned: bool
    merit: float = Field(sa_type=Double)
    confirmed: bool
    shown: bool = False  # among its owner's best; settled on writing, so that reading a board stays quick
    confirm_after: float = Field(default=0, sa_type=Double)
    entry: str


class BedVersion(SQLModel, table=True):
    digest: str = Field(primary_key=True)
    bed: str
    reference: str


class BedCard(SQLModel, table=True):
    """A logged bed on offer."""

    name: str = Field(primary_key=True)
    card: str


class BedPart(SQLModel, table=True):
    """A piece of a logged bed's file."""

    name: str = Field(primary_key=True)
    digest: str = Field(primary_key=True)
    number: int = Field(primary_key=True)
    content: bytes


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
    fault: str | None = None
