"""Plots: panels of curves, with 95% intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from beds.intervals import Estimate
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
        from matplotlib.ticker import LogLocator

        figure = Figure((3.6 * len(self.panels) + 2, 3.2), layout="constrained")
        labels = [[curve.label for curve in panel.curves] for panel in self.panels]
        for place, panel in enumerate(self.panels):
            axes = figure.add_subplot(1, len(self.panels), 1 + place)
            for curve in panel.curves:
                centres, reaches = zip(*map(_centre_and_reach, curve.y), strict=True)
                axes.errorbar(curve.x, centres, reaches, fmt=curve.style, label=curve.label, ms=4, lw=1.2, capsize=2)
            axes.set(title=panel.title, xlabel=panel.x, ylabel=panel.y)
            axes.set(**{f"{name}scale": "log" for name in panel.log})
            for axis in (getattr(axes, f"{name}axis") for name in panel.log):
                axis.set_major_locator(LogLocator(subs=(1, 3)))
                axis.set_major_formatter("{x:,g}")
                axis.set_minor_formatter("")
            axes.grid(alpha=0.25)
            if labels[place + 1 : place + 2] != [labels[place]]:  # like panels share the last one's legend
                axes.legend(fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
        figure.savefig(folder / f"{self.name}.png", dpi=80)


def _centre_and_reach(point: Point) -> tuple[float, float]:
    if isinstance(point, Estimate):
        return point.mean, reach(point)
    return (point.centre, point.reach) if isinstance(point, Published) else (point, 0.0)
