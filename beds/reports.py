"""A result that shows itself as a table of figures: as text, HTML, Markdown, LaTeX, JSON or a plot."""

import html
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING

from rich.cells import cell_len

from beds.escaping import escape
from beds.figures import Interval, Record, format_interval, rounded

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Cell = str | Interval
LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after the line break that ends a row, these two would be read as its options
    "*": "{*}",
}


class Gain(Interval):
    """A cell that is shown with its sign."""


@dataclass(frozen=True)
class Table:
    """Each row starts with its name. Text is always shown as it is, never as markup."""

    headings: list[str]
    rows: list[list[Cell]]

    def formatted(self, format_cell: Callable[[Cell], str]) -> list[list[str]]:
        """Return the headings and then the rows, as text."""
        return [list(map(format_cell, self.headings)), *(list(map(format_cell, row)) for row in self.rows)]


class Report(Record):
    """The base of results. A subclass writes `table` and `sentences`. `plot` draws the table's `Gain` cells."""

    def table(self) -> Table:
        raise NotImplementedError

    def sentences(self) -> list[str]:
        """Return what is to be said below the table."""
        raise NotImplementedError

    def __str__(self) -> str:
        rows = self.table().formatted(_cell_text)
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        padded = (
            [cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)] for row in rows
        )
        said = (textwrap.fill(escape(sentence), 110) for sentence in self.sentences())
        return "\n".join([*("  ".join(row).rstrip() for row in padded), "", *said])

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        def as_html(text: str) -> str:
            return html.escape(text).replace("$", "<span>$</span>")  # a notebook would typeset text between two

        headings, *rows = self.table().formatted(_cell_text)
        head = "".join(f"<th>{as_html(cell)}</th>" for cell in headings)
        body = "".join("<tr>" + "".join(f"<td>{as_html(cell)}</td>" for cell in row) + "</tr>" for row in rows)
        said = "".join(f"<p>{as_html(escape(sentence))}</p>" for sentence in self.sentences())
        return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{said}"

    def to_markdown(self) -> str:
        """Return the table in Markdown."""
        headings, *rows = (
            [re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", cell) for cell in row]
            for row in self.table().formatted(_cell_text)
        )
        return "\n".join(f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows))

    def to_latex(self) -> str:
        """Return the table as a LaTeX `tabular`, which needs the package booktabs."""
        table = self.table()
        headings, *rows = (" & ".join(row) + r" \\" for row in table.formatted(_cell_latex))
        begin = rf"\begin{{tabular}}{{l{'c' * (len(table.headings) - 1)}}}"
        return "\n".join([begin, r"\toprule", headings, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"])

    def to_json(self) -> str:
        """Return all the figures as JSON, as `--json` prints them."""
        return self.model_dump_json(indent=2)

    def plot(self, path: str | PathLike[str] | None = None) -> "Figure":
        """Return a matplotlib figure of the gains and their intervals, or of the other figures if there is no gain.

        It is also saved at `path`, if that is given, in the format that its suffix names. Raises `UsageError` if the
        result has no figures.
        """
        from beds.report_plot import draw

        return draw(self.table(), path)


def _cell_text(cell: Cell) -> str:
    return escape(cell) if isinstance(cell, str) else format_interval(cell, "+" if isinstance(cell, Gain) else "")


def _cell_latex(cell: Cell) -> str:
    if isinstance(cell, str):
        return "".join(LATEX.get(char, char) for char in escape(cell))
    numbers = rounded(cell, "+" if isinstance(cell, Gain) else "")
    value, low, high = (re.sub(r"e\+?(-?)0?(\d+)", r" \\cdot 10^{\1\2}", each) for each in numbers)
    return f"${value}$ $[{low}, {high}]$"
