"""What `evaluate` returns."""

from typing import Literal

from pydantic import Field

from beds.figures import Interval, Record, format_interval
from beds.reports import Cell, Gain, Report, Table
from resolvent.errors import UsageError
from resolvent.objectives import OBJECTIVES

BASELINES = {"base_scores": "base score", "distance": "predicted distance", "random": "random pick"}


class Figures(Record):
    """How well one ranker does, in the label's own unit."""

    score: Interval = Field(description="The mean label of its pick")
    top_k: Interval = Field(description="The mean label of its best k candidates, which CEM would keep")
    ndcg: Interval


class RankerFigures(Figures):
    """The same, with paired gains over the baseline. A positive gain is better under every label."""

    gain: Interval
    top_k_gain: Interval
    ndcg_gain: Interval
    gain_by_candidates: dict[int, Interval] = Field(description="`gain`, had only so many candidates been drawn")


class Pair(Record):
    ranker: str
    rival: str
    gain: Interval = Field(description="What the pick of `ranker` gains over that of `rival`")


class Evaluation(Report):
    """Rankers that were scored on the same episodes. Each interval holds at 95% by itself."""

    episodes: int
    groups: int
    candidates: int
    label: str = Field(description="cost, reward, relevance or success")
    baseline: Literal["base_scores", "distance", "random"]
    top_k: int | None = Field(description="The k of `top_k`; null for a tenth of each episode's candidates")
    ndcg_at: int
    base: Figures
    rankers: dict[str, RankerFigures]
    pairs: list[Pair] = Field(description="Every two rankers, the better first")

    def between(self, ranker: str, rival: str) -> Interval:
        """Return what the pick of `ranker` gains over that of `rival`. Raises `UsageError` for an unknown name."""
        for pair in self.pairs:
            if (pair.ranker, pair.rival) == (ranker, rival):
                return pair.gain
            if (pair.ranker, pair.rival) == (rival, ranker):
                return Interval(value=-pair.gain.value, low=-pair.gain.high, high=-pair.gain.low)
        raise UsageError(f"Name two different rankers of {list(self.rankers)!r:.200}.")

    def table(self) -> Table:
        top = f"top {self.top_k}" if self.top_k else "top tenth"
        rows: list[list[Cell]] = [[BASELINES[self.baseline], self.base.score, "", "", self.base.ndcg]]
        for name, each in self.rankers.items():
            rows.append([name, each.score, Gain(**dict(each.gain)), Gain(**dict(each.top_k_gain)), each.ndcg])
        return Table(
            ["ranker", f"{self.label} of the pick", "gain", f"gain of the {top}", f"NDCG@{self.ndcg_at}"], rows
        )

    def sentences(self) -> list[str]:
        groups = f" in {self.groups:,} groups" if self.groups < self.episodes else ""
        said = [
            f"{self.episodes:,} episodes{groups}, of up to {self.candidates:,} candidates. A "
            f"{'lower' if OBJECTIVES[self.label].sign < 0 else 'higher'} {self.label} is better. Gains are over the "
            f"{BASELINES[self.baseline]}, with 95% intervals, and positive is better."
        ]
        for name, each in self.rankers.items():
            gains = ", ".join(f"{gain.value:+.3g} at {count:,}" for count, gain in each.gain_by_candidates.items())
            said.append(f"Against the number of candidates, {name} gains {gains}.")
        for pair in self.pairs:
            verdict = "surely beats" if pair.gain.low > 0 else "is not surely better than"
            said.append(f"{pair.ranker} {verdict} {pair.rival}: {format_interval(pair.gain, '+')}.")
        return said
