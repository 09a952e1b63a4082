"""Tables of our figures, each with its 95% interval, and beside the published one where there is one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from beds.intervals import Estimate, estimate

CONFIDENCE = 0.95


def reach(figure: Estimate) -> float:
    """Half the width of its interval."""
    return figure.interval(CONFIDENCE).high - figure.mean


@dataclass(frozen=True)
class Published:
    text: str
    centre: float
    reach: float  # of its 95% interval, as far as that is known

    @classmethod
    def about(cls, value: float, reach: float = 0.0) -> Self:
        """With no `reach`, its noise is unknown, and only its rounding is allowed for."""
        rounding = 10.0 ** -len(f"{value:g}".partition(".")[2]) / 2
        return cls(f"{value:g} ± {reach:.2g}" if reach else f"{value:g}", value, reach or rounding)

    @classmethod
    def of(cls, figure: Estimate) -> Self:
        """What a published formula gives for a figure of ours."""
        return cls(shown(figure), figure.mean, reach(figure))

    @classmethod
    def hit(cls, value: float, episodes: int) -> Self:
        """A share of this many episodes."""
        return cls.about(value, 1.96 * math.sqrt(value * (1 - value) / episodes))

    @classmethod
    def between(cls, low: float, high: float) -> Self:
        return cls(f"{low:g} to {high:g}", (low + high) / 2, (high - low) / 2)

    @classmethod
    def seeds(cls, *values: float) -> Self:
        mean = estimate(np.array(values))
        return cls(", ".join(f"{value:g}" for value in values), mean.mean, reach(mean))

    def agrees(self, ours: Estimate | float) -> bool:
        """Whether the two differ by no more than the noise of both."""
        mean, noise = (ours.mean, reach(ours)) if isinstance(ours, Estimate) else (ours, 0.0)
        return abs(mean - self.centre) <= math.hypot(noise, self.reach)


COMPARED = ("Ours", "Published", "Within noise")


def compared(ours: Estimate | float, published: Published | None) -> tuple[object, ...]:
    """The entries of the columns `COMPARED`."""
    return ours, published, published and published.agrees(ours)


@dataclass(frozen=True)
class Table:
    title: str
    method: str  # the recipe and the size
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]

    def __getitem__(self, place: tuple[object, str]) -> Any:
        """The entry in the row that starts with `place[0]`, and in the column named `place[1]`."""
        return {row[0]: row for row in self.rows}[place[0]][self.columns.index(place[1])]

    def markdown(self) -> str:
        lines = ["| " + " | ".join(map(shown, row)) + " |" for row in (self.columns, *self.rows)]
        lines.insert(1, "|---" * len(self.columns) + "|")
        return "\n".join([f"## {self.title}", "", *lines, "", self.method])


def shown(entry: object) -> str:
    match entry:
        case None:
            return ""
        case bool() | np.bool_():
            return "yes" if entry else "**no**"
        case Published():
            return entry.text
        case Estimate() if (noise := reach(entry)) > 1e-6:
            places = max(0, min(4, -math.floor(math.log10(noise / 3))))
            return f"{entry.mean:.{places}f} ± {noise:.{places}f}"
        case Estimate():
            return shown(entry.mean)
        case float() | np.floating():
            return f"{entry:,.0f}" if abs(float(entry)) >= 1000 else f"{entry:.3g}"
        case int():
            return f"{entry:,}"
    return str(entry)
