"""What `trial` and `improve` return."""

from pydantic import ConfigDict, Field

from beds.figures import Interval, Record
from beds.reports import Cell, Gain, Report, Table
from resolvent.reranker import Reranker


class Comparison(Record):
    """One measure under the plain planner and under an arm. A positive `gain` is better, for cost as for success."""

    before: Interval
    after: Interval
    gain: Interval
    episodes_to_settle: int | None = Field(
        description="If the gain's interval holds zero: about how many episodes in all would show a gain of this size"
    )

    def conclusion(self, measure: str) -> str:
        if self.gain.low > 0 or self.gain.high < 0:
            return f"is surely {'better' if self.gain.low > 0 else 'worse'} in {measure}"
        if self.episodes_to_settle is None:
            return f"shows no difference in {measure}"
        return f"is not settled in {measure} (a difference this size needs about {self.episodes_to_settle:,} episodes)"


class ArmResult(Record):
    """A measure that the task does not give is None."""

    cost: Comparison | None = None
    success: Comparison | None = None

    @property
    def measures(self) -> dict[str, Comparison]:
        return {name: each for name, each in (("cost", self.cost), ("success", self.success)) if each}

    def conclusion(self, name: str) -> str:
        return f"{name} {', and '.join(each.conclusion(measure) for measure, each in self.measures.items())}."


class TrialResult(Report):
    """Every arm against the plain planner, on the same seeds."""

    episodes: int = Field(description="Played by each arm")
    first_seed: int
    plain: dict[str, Interval] = Field(description="The plain planner's mean of each measure")
    arms: dict[str, ArmResult]
    warnings: list[str]

    def table(self) -> Table:
        return _table(self.plain, self.arms)

    def sentences(self) -> list[str]:
        jointly = f", and those of a gain hold for all {len(self.arms)} arms at once" if len(self.arms) > 1 else ""
        method = f"Each arm played the same {self.episodes:,} seeds. Intervals are 95%{jointly}."
        return [
            *(arm.conclusion(f'The arm "{name}"') for name, arm in self.arms.items()),
            method,
            *_marked(self.warnings),
        ]


class ImproveResult(ArmResult, Report):
    """The final test of what was learned. Unless `improved`, `reranker` changes nothing, whatever `after` shows."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    improved: bool
    reason: str
    episodes: int = Field(description="Played to learn")
    test_episodes: int = Field(description="New seeds, each played with and without what was learned")
    warnings: list[str]
    reranker: Reranker = Field(default_factory=Reranker, exclude=True)

    def table(self) -> Table:
        return _table({name: each.before for name, each in self.measures.items()}, {"learned reranker": self})

    def sentences(self) -> list[str]:
        method = (
            f"It was learned from {self.episodes:,} episodes, and tested on {self.test_episodes:,} new seeds. "
            "Intervals are 95%."
        )
        return [f"{'IMPROVED' if self.improved else 'NOT IMPROVED'}. {self.reason}", method, *_marked(self.warnings)]


def _table(plain: dict[str, Interval], arms: dict[str, ArmResult]) -> Table:
    if not arms:
        return Table(["Arm", *map(str.capitalize, plain)], [["plain planner", *plain.values()]])
    headings = ["Arm", *(each for measure in plain for each in (measure.capitalize(), f"Gain in {measure}"))]
    rows: list[list[Cell]] = [["plain planner"]]
    for figure in plain.values():
        rows[0] += [figure, ""]
    for name, arm in arms.items():
        rows.append([name])
        for each in arm.measures.values():
            rows[-1] += [each.after, Gain(**each.gain.model_dump())]
    return Table(headings, rows)


def _marked(warnings: list[str]) -> list[str]:
    return [f"Warning: {warning}" for warning in warnings]
