"""Plots: panels of curves, with 95% intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from graders.statistics import Estimate
from studies.tables import Published, reach

Point = Estimate | Published | float


@dataclass(frozen=True)
class Curve:
    label: str
    x: Sequence[float]
    y: Sequence[Point]
    style: str = "o-"  # as matplotlib writes it


@dataclass(frozen=True)
class Panel:
    title: str
    x: str
    y: str
    curves: Sequence[Curve]
    log: Literal["", "x", "y", "xy"] = ""


@dataclass(frozen=True)
class Plot:
    name: str
    panels: Sequence[Panel]

    def save(self, folder: Path) -> None:
        from matplotlib.figure import Figure  # half a second, which a process that only measures need not pay

        figure = Figure((4.4 * len(self.panels), 3.4), layout="constrained")
        labels = None
        for axes, panel in zip(figure.subplots(1, len(self.panels), squeeze=False)[0], self.panels, strict=True):
            for curve in panel.curves:
                centres, reaches = zip(*map(_centre_and_reach, curve.y), strict=True)
                axes.errorbar(curve.x, centres, reaches, fmt=curve.style, label=curve.label, ms=4, lw=1.2, capsize=2)
            axes.set(title=panel.title, xlabel=panel.x, ylabel=panel.y)
            axes.set(**{f"{axis}scale": "log" for axis in panel.log})
            axes.grid(alpha=0.25)
            if labels != (labels := [curve.label for curve in panel.curves]):
                axes.legend(fontsize=8)
        figure.savefig(folder / f"{self.name}.png", dpi=80)


def _centre_and_reach(point: Point) -> tuple[float, float]:
    if isinstance(point, Estimate):
        return point.mean, reach(point)
    return (point.centre, point.reach) if isinstance(point, Published) else (point, 0.0)
