"""Draws a report's table: a panel for each column of figures, and a point with its interval for each row."""

from io import BytesIO
from os import PathLike
from pathlib import Path

from matplotlib.figure import Figure

from beds.escaping import escape
from beds.figures import Interval
from beds.reports import Gain, Table
from resolvent.errors import UsageError

COLOUR = "#1f6f8b"


class NotebookFigure(Figure):
    """A figure that a notebook shows though pyplot was never started."""

    def _repr_png_(self) -> bytes:
        content = BytesIO()
        self.savefig(content, format="png")
        return content.getvalue()


def draw(table: Table, path: str | PathLike[str] | None) -> Figure:
    has_gains = any(isinstance(cell, Gain) for row in table.rows for cell in row)
    kind = Gain if has_gains else Interval
    rows = [row for row in table.rows if any(isinstance(cell, kind) for cell in row)]
    if not rows:
        raise UsageError("There is nothing to plot, as this result has no figures. Print it to see why.")
    columns = [at for at in range(len(table.headings)) if any(isinstance(row[at], kind) for row in rows)]
    figure = NotebookFigure(figsize=(1.5 + 3.2 * len(columns), 1.1 + 0.4 * len(rows)), dpi=130, layout="constrained")
    for axes, at in zip(figure.subplots(1, len(columns), sharey=True, squeeze=False)[0], columns, strict=True):
        for height, row in enumerate(rows):
            if isinstance(cell := row[at], kind):
                axes.plot([cell.low, cell.high], [height, height], color=COLOUR, linewidth=2)
                axes.plot(cell.value, height, "o", color=COLOUR)
        if has_gains:
            axes.axvline(0, color="black", linewidth=0.8)
        axes.set_xlabel(table.headings[at], parse_math=False)
        axes.set_yticks(range(len(rows)), [escape(str(row[0]))[:40] for row in rows], parse_math=False)
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.locator_params("x", nbins=5)
        axes.spines[["top", "right"]].set_visible(False)
    if path is not None:
        figure.savefig(path, format=Path(path).suffix[1:] or "png")
    return figure
