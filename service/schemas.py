"""What the HTTP API takes and gives. Light to import: the client uses these models too."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from graders.verdict import BedFacts, Bounds, Comparison, Ladder, Outcome, Record, Score, StageName, Verdict
from resolvent.objectives import ObjectiveName

State = Literal["queued", "running", "done", "cancelled"]
JobId = Annotated[str, Field(pattern=r"^[0-9a-f]{20}$")]

UNFINISHED = ("queued", "running")
RANKED_OUTCOMES = ("accepted", "admissible")


class Problem(Record):
    """The body of every refusal."""

    code: str = Field(description="A stable name for the reason")
    reason: str = Field(description="The cause, and what to change")


class Receipt(Record):
    id: JobId
    url: str = Field(description="Where the result will be")
    repeated: bool = Field(False, description="You sent this content before, and this is that submission")


class Progress(Record):
    """Where a job stands. `state` never moves backwards."""

    id: JobId
    owner: str
    state: State
    position: int | None = Field(None, description="While queued: its place in the queue, from 1")
    attempts: int = Field(description="How many times a worker has taken it up")
    submitted_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None

    @property
    def finished(self) -> bool:
        return self.state not in UNFINISHED

    @property
    def look_again_seconds(self) -> float:
        """For a progress display: the further back in the queue, the less often there is news."""
        return min(0.25 + 1.5 * ((self.position or 1) - 1), 30)


class Submission(Verdict, Progress):
    """A submission and its verdict so far. `log` is empty for all but its owner and the operator."""

    has_weights: bool = Field(False, description="You can download its trained weights")


class SubmissionSummary(Progress):
    name: str
    bed: str
    outcome: Outcome | None = None
    stopped_at: StageName | None = None
    code: str | None = None
    score: Score | None = None
    ladder: Ladder | None = None


class SubmissionPage(Record):
    submissions: list[SubmissionSummary] = Field(description="Newest first")
    next: JobId | None = Field(description="Pass it as `before` to get the next page; null on the last")


class Pair(Record):
    """Two of your submissions on one bed."""

    model_config = ConfigDict(extra="forbid")

    first: JobId
    second: JobId


class ComparisonResult(Record):
    first: JobId
    second: JobId
    bed: str
    activity: str | None = None
    comparison: Comparison | None = Field(None, description="Null until it is done, and if it failed")
    code: str | None = Field(None, description="If it failed: a stable name for the reason")
    reason: str | None = None


class ComparisonJob(ComparisonResult, Progress):
    """A paired comparison, so far."""


class Reference(Bounds):
    """A bed's reference figures, from one fixed draw of test episodes."""

    blind: float = Field(description="The score of a random pick")
    has_gap: bool
    pool: dict[str, Score] = Field(description="The reference rankers, best first")


class BedInfo(BedFacts):
    reference: Reference | None = Field(description="Null until a worker has prepared the bed")


class Entry(Record):
    rank: int | None = Field(description="Null while it would lead, and waits to be graded again")
    id: JobId = Field(description="The submission")
    name: str
    owner: str
    outcome: Outcome
    score: Score = Field(description="The figure that stands, which is the latest grading's")
    confirmed: bool = Field(description="It may lead: this figure is from a second, fresh draw, or the Ladder's")
    parameters: int
    seed: str = Field(description="Replays the grading behind this figure")
    graded_at: datetime


class Leaderboard(Record):
    bed: str
    digest: str = Field(description="The one version of the bed that these entries were graded on")
    objective: ObjectiveName
    reference: Reference | None = Field(description="Null until a worker has prepared the bed")
    entries: list[Entry] = Field(description="Each owner's best learned rankers, by closure")
    rules: list[Entry] = Field(description="The same for declared rules")
    other_versions: list[str] = Field(description="Digests to pass as `version`")


class Regrade(Record):
    queued: int = Field(description="How many entries will be graded again")


class Health(Record):
    workers: int = Field(description="Workers that are alive and can start a sandbox")
    queued: int
    running: int
