"""What grading returns. Light to import: clients use these models too."""

from typing import Literal, Self

from pydantic import Field, JsonValue

from beds.figures import Interval, Record
from graders.stages import StageName
from resolvent.errors import Rejection
from resolvent.objectives import OBJECTIVES, ObjectiveName

Outcome = Literal["accepted", "admissible", "rejected", "error"]
BOARDS = ("learned", "rules", "open")
ONE_PICK_AT_A_TIME = (
    "This judges one pick at a time. If the log's labels are each plan's own end, it says which plan ends best, and "
    "not how a planner that replans would do, which also depends on where a plan leaves it. `daedalus trial` measures "
    "that."
)


class Finding(Record):
    """What one stage decided."""

    ok: bool
    reason: str
    code: str = "passed"
    applies: bool = True
    data_free: bool = False  # the reason cannot hold anything that the submission computed from episodes

    @classmethod
    def passed(cls, reason: str) -> Self:
        return cls(ok=True, reason=reason)

    @classmethod
    def skipped(cls, reason: str) -> Self:
        return cls(ok=True, reason=reason, applies=False)

    @classmethod
    def failed(cls, code: str, reason: str, data_free: bool = False) -> Self:
        return cls(ok=False, reason=reason, code=code, data_free=data_free)


class StageResult(Record):
    name: StageName
    passed: bool
    skipped: bool = Field(False, description="The stage does not apply to this submission or bed")
    reason: str
    data_free: bool = Field(False, description="The reason is known to hold nothing computed from episodes")
    seconds: float


class Bounds(Record):
    """What a score lies between."""

    floor: float = Field(description="The score of the distance pick; on a logged bed, of its base score's pick")
    ceiling: float | None = Field(description="The score of the Bayes pick; null on a logged or closed-loop bed")
    hindsight_best: float | None = Field(
        None, description="On a logged bed, in place of the ceiling: the score of always picking what turned out best"
    )
    true_simulator: float | None = Field(
        None,
        description="On a closed-loop bed, in place of the ceiling: the score of the same planner when it simulates "
        "every candidate and ranks them by their labels. It is measured once, on other episodes, and is no bound",
    )
    resolution: float | None = Field(
        None, description="Where the test set is fixed: the Ladder's step, to which a server rounds gains"
    )

    @property
    def top(self) -> float:
        return self.ceiling if self.ceiling is not None else self.hindsight_best or self.true_simulator or 0.0

    @property
    def top_name(self) -> str:
        if self.true_simulator is not None:
            return "true-simulator planner"
        return "hindsight best" if self.ceiling is None else "ceiling"


class Score(Bounds, Interval):
    """The mean expected value of the picks. Lower is better under `cost`, and higher otherwise."""

    gain: Interval | None = Field(
        None, description="The paired gain over the floor; positive is better. Null in verdicts of earlier releases"
    )
    offline_gain: Interval | None = Field(
        None, description="On a closed-loop bed: how much lower its picks' labels are, on held-out decisions"
    )
    objective: ObjectiveName
    seeds: list[float] = Field(description="The score of each training seed; empty where the Ladder withholds them")
    closure: float | None = Field(description="Share of the gap from floor to ceiling; null on a bed with no gap")
    ns: float | None = Field(description="Share of the gap from a random pick to the ceiling")
    regret: float | None = Field(
        description="The pick's realised cost minus the best candidate's; null where the Ladder withholds it"
    )
    floor_regret: float
    episodes: int

    @property
    def meaning(self) -> str:
        if self.true_simulator is not None:
            return f"the planner's mean {self.objective} over whole episodes"
        return OBJECTIVES[self.objective].meaning


class Counts(Record):
    parameters: int
    constants: int
    flops: int | None = Field(description="Worst case for one episode's forward pass; null where episodes are private")
    operations: int


class PoolMember(Record):
    name: str
    score: float
    gain: Interval = Field(description="The submission's paired advantage over this member; positive is better")


class Pool(Record):
    members: list[PoolMember] = Field(description="Best first")
    room: float = Field(description="What is left between the best member and the ceiling, or hindsight best")


class Ladder(Record):
    """On a fixed test set, a server tells a new score only if it beats its owner's best by a step."""

    climbed: bool = Field(description="If not, `score` is not this ranker's: it is the owner's best, or the floor's")
    before: float = Field(description="The figure that it had to beat")
    step: float = Field(description="A released gain is a multiple of this")
    misses: int = Field(0, description="The owner's earlier tries on this bed that fell short; each raises the bar")


class CurvePoint(Record):
    step: int
    loss: float = Field(description="Training loss, averaged over the seeds")


class Training(Record):
    """The run that every seed's weights come from. It is longer than usual if the usual one had not converged."""

    steps: int
    learning_rate: float
    usual_steps: int = Field(description="The steps of the bed's recipe")
    capped: bool = Field(description="It took the most steps allowed and had not converged, so it might score higher")

    def as_sentence(self) -> str:
        run = f"{self.steps:,} steps at rate {self.learning_rate:.2g}"
        if self.capped:
            return f"Training hit the cap of {run} without converging, so this score may understate the ranker."
        if self.steps > self.usual_steps:
            return f"It had not converged in the usual {self.usual_steps:,} steps, so it was trained for {run}."
        return f"It was trained for the usual {run}."


class Playback(Record):
    outcome: float = Field(description="The episode's success or cost")
    frames: list[list[list[tuple[float, float]]]] = Field(description="Each holds polygons, within 100 by 100")


class PairedEpisode(Record):
    """One episode of a closed-loop bed, played by the plain planner and with the ranker."""

    plain: Playback
    ranked: Playback


class Provenance(Record):
    seed: str = Field(description="Decides the test episodes and the training seeds")
    candidate: str = Field(description="Digest of the submission")
    bed: str
    grader: str
    limits: str = Field(description="Digest of the table of thresholds")
    sandbox: str


class Verdict(Record):
    """The verdict so far; it is final once `outcome` is set."""

    name: str
    bed: str
    kind: Literal["ranker", "open"] = Field("ranker", description="Sealed, or open with its own `fit` and `score`")
    learned: bool = Field(True, description="False for a declared rule")
    description: str = ""
    params: dict[str, JsonValue] = Field({}, description='What the submission was given as `spec["params"]`')
    activity: str | None = Field(None, description="While grading: the current stage, or the preparation under way")
    outcome: Outcome | None = None
    stopped_at: StageName | None = None
    code: str | None = Field(None, description="A stable name for the reason")
    reason: str | None = None
    score: Score | None = None
    counts: Counts | None = None
    pool: Pool | None = None
    ladder: Ladder | None = None
    training: Training | None = None
    paired_episodes: list[PairedEpisode] = Field(default=[])
    curve: list[CurvePoint] = Field(default=[])
    stages: list[StageResult] = Field(default=[])
    log: str = Field("", description="What the submission printed")
    provenance: Provenance | None = None

    @property
    def board(self) -> str:
        """The one of `BOARDS` on which a server ranks it."""
        return "open" if self.kind == "open" else "learned" if self.learned else "rules"


def refused(name: str, bed: str, rejection: Rejection) -> Verdict:
    """The verdict on what could not be read as a submission."""
    stage, code, reason = rejection.stage, rejection.code, rejection.reason
    stages = [StageResult(name=stage, passed=False, reason=reason, seconds=0)]
    return Verdict(name=name, bed=bed, outcome="rejected", stopped_at=stage, code=code, reason=reason, stages=stages)


class Comparison(Record):
    """Two submissions, trained afresh and scored on the same fresh episodes."""

    bed: str
    seed: str
    first: Score
    second: Score
    gain: Interval = Field(description="The first's paired advantage over the second; positive is better")


class PairedGain(Record):
    first: str
    second: str
    gain: Interval = Field(description="The first's paired advantage over the second; positive is better")


class Ranking(Record):
    """Several submissions, graded on the same episodes."""

    bed: str
    seed: str
    verdicts: list[Verdict] = Field(description="Best score first, and last those that were stopped before a score")
    gains: list[PairedGain] = Field(description="For each pair that has scores, with the better one first")


class BedFacts(Record):
    """What is known of a bed without drawing an episode."""

    name: str
    digest: str = Field(description="Its version: scores compare only between equal digests")
    summary: str
    objective: ObjectiveName = Field(description="Lower is better under `cost`, and higher otherwise")
    candidates: int
    features: list[str]
    settings: dict[str, float]
    param_budget: int
    flop_budget: int
    learning_rates: tuple[float, float] = Field(description="The range that a manifest may choose from")


class BedSummary(Bounds, BedFacts):
    """With its reference figures, from one fixed draw of test episodes."""

    blind: float
    has_gap: bool
