"""Where things go in the pages' plots. Places are percentages, so a plot fits any width with sharp text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import get_args

from graders.verdict import CurvePoint, Playback, Score, StageName, StageResult
from service.schemas import Submission

MARGIN = 0.03
WIDEST = (-1.0, 1.5)  # in gaps from the floor; a score beyond is drawn at the edge


@dataclass(frozen=True)
class Axis:
    """From the floor, at 0, to the ceiling, at 1, and as far beyond as its scores need."""

    low: float
    high: float

    @classmethod
    def around(cls, scores: Iterable[Score]) -> "Axis":
        ends = [_share(score, end) for score in scores if score.closure is not None for end in (score.low, score.high)]
        return cls(max(min([0, *ends]), WIDEST[0]), min(max([1, *ends]), WIDEST[1]))

    def at(self, share: float) -> str:
        inside = min(max((share - self.low) / (self.high - self.low), 0), 1)
        return f"{MARGIN + inside * (1 - 2 * MARGIN):.2%}"

    def place(self, score: Score, figure: float) -> str:
        return self.at(_share(score, figure))


@dataclass(frozen=True)
class Curve:
    points: str  # in a box of 100 by 100
    highest: float
    lowest: float


def curve(points: Sequence[CurvePoint]) -> Curve:
    highest, lowest = max(point.loss for point in points), min(point.loss for point in points)
    steps, spread = points[-1].step or 1, (highest - lowest) or 1
    placed = (f"{100 * point.step / steps:.1f},{100 * (highest - point.loss) / spread:.1f}" for point in points)
    return Curve(" ".join(placed), highest, lowest)


def moving_polygons(playback: Playback) -> list[list[str]]:
    """Return each polygon's `points` in each frame. The last frame is repeated, so that an animation rests on it."""
    frames = [*playback.frames, playback.frames[-1]]
    return [[" ".join(f"{x:g},{y:g}" for x, y in corners) for corners in each] for each in zip(*frames, strict=False)]


def checklist(verdict: Submission) -> list[tuple[str, str, StageResult | None]]:
    """Return every stage, with how it stands and what it found."""
    found = {stage.name: stage for stage in verdict.stages}
    rows: list[tuple[str, str, StageResult | None]] = []
    for name in get_args(StageName):
        if stage := found.get(name):
            failed = "missed" if name == "pool" else "failed"  # that one rejects nothing
            rows.append((name, "skipped" if stage.skipped else "passed" if stage.passed else failed, stage))
        else:
            is_current = verdict.state == "running" and len(rows) == len(found)
            rows.append((name, "running" if is_current else "not reached", None))
    return rows


def _share(score: Score, figure: float) -> float:
    return (figure - score.floor) / ((score.top - score.floor) or 1)
