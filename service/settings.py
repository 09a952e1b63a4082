"""The `DAEDALUS_*` settings of the server and its workers."""

from typing import Annotated

from pydantic import Field, field_validator
from pydantic_settings import NoDecode

from graders.settings import GraderSettings


class Settings(GraderSettings):
    database_url: str | None = Field(
        None,
        repr=False,
        description="The database, as postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE. "
        "Unset: SQLite, in the data folder",
    )
    broker_url: str | None = Field(
        None,
        repr=False,
        description="The Redis that wakes separate workers, as redis://HOST:6379/0. Unset: the server does the grading",
    )
    host: str = Field("127.0.0.1", description="The address to listen on. On any but loopback, users need tokens")
    port: int = Field(8000, ge=0, le=65535, description="The port to listen on. 0 takes any free one")
    published_on_loopback: bool = Field(
        False, description="Whether the server's container is published only on loopback, so that it needs no tokens"
    )
    beds: Annotated[list[str], NoDecode] = Field([], description="The beds on offer, separated by spaces. Unset: all")

    rate_limit: int = Field(600, ge=1, description="Uploads and comparisons that an owner may send in a minute")
    daily_quota: int = Field(25_000, ge=1, description="Jobs that an owner may have graded in 24 hours")
    owner_queue: int = Field(500, ge=1, description="Unfinished jobs that an owner may have")
    queue_limit: int = Field(5_000, ge=1, description="Unfinished jobs that all owners together may have")
    owner_storage_mib: int = Field(
        4096, ge=1, description="MiB of sources, verdicts and weights that an owner may keep"
    )

    attempts: int = Field(5, ge=1, le=10, description="Tries that a job gets before our own faults end it in `error`")
    lease_seconds: float = Field(20, ge=1, description="Seconds for which a silent worker keeps its job")
    job_seconds: float = Field(3600, gt=0, description="Seconds that one try may last, a bed's preparation included")

    @field_validator("beds", mode="before")
    @classmethod
    def _split_at_spaces(cls, beds: object) -> object:
        return beds.split() if isinstance(beds, str) else beds  # a bed's name may hold commas
