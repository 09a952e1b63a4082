"""What the HTTP API takes and gives. The client uses these models too, so they import nothing heavy."""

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
    """The answer to a request for work."""

    id: JobId
    url: str = Field(description="Where the result will be")
    repeated: bool = Field(False, description="You asked for the same before, and `id` is that earlier job")


class Progress(Record):
    """Where a job stands. `state` never moves backwards."""

    id: JobId
    owner: str
    state: State
    position: int | None = Field(None, description="While queued: its place in the queue, from 1")
    attempts: int = Field(
        description="The tries that it has used. One that a busy or paused machine cut short is not counted"
    )
    submitted_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None

    @property
    def finished(self) -> bool:
        return self.state not in UNFINISHED

    @property
    def look_again_seconds(self) -> float:
        """How long a progress display should wait before it asks again. It grows with the place in the queue."""
        return min(0.25 + 1.5 * ((self.position or 1) - 1), 30)


class Submission(Verdict, Progress):
    """A submission and its verdict so far. Only its owner and the operator see `log`."""

    has_weights: bool = Field(False, description="You can download its trained weights")


class SubmissionSummary(Progress):
    """A submission as it is listed, without its stages or log."""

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
    has_gap: bool = Field(description="The ceiling is clearly above the floor")
    pool: dict[str, Score] = Field(description="The reference rankers, best first")


class BedInfo(BedFacts):
    reference: Reference | None = Field(description="Null until a worker has prepared the bed")


class Entry(Record):
    rank: int | None = Field(description="Its place, from 1. Null for an entry that would lead, until it is confirmed")
    id: JobId = Field(description="The submission")
    name: str
    owner: str
    outcome: Outcome
    score: Score = Field(description="The score of its latest grading")
    confirmed: bool = Field(description="The score comes from a second, fresh draw or from the Ladder, so it may lead")
    parameters: int | None = Field(description="Null for an open submission, whose model is not counted")
    seed: str = Field(description="The seed of that grading, for `daedalus replay`")
    graded_at: datetime


class Leaderboard(Record):
    bed: str
    digest: str = Field(description="The one version of the bed that these entries were graded on")
    objective: ObjectiveName
    reference: Reference | None = Field(description="Null until a worker has prepared the bed")
    entries: list[Entry] = Field(description="Each owner's best learned rankers, best first")
    rules: list[Entry] = Field(description="Each owner's best declared rules, best first")
    open: list[Entry] = Field([], description="Each owner's best open submissions, best first")
    other_versions: list[str] = Field(description="The digests of the bed's other versions, to pass as `version`")


class Regrade(Record):
    queued: int = Field(description="How many entries will be graded again")


class Health(Record):
    workers: int = Field(description="Workers that are alive and can start a sandbox")
    queued: int
    running: int
