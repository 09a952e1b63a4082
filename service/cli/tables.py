"""How a command prints a table of results, and draws its plot."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import BadParameter, Option

from service.cli.options import writable

if TYPE_CHECKING:
    from beds.reports import Report

PLOT_FORMATS = (".png", ".pdf", ".svg")


def plottable(file: Path | None) -> Path | None:
    """Refuse a plot's file now, rather than after the work is done."""
    if file and file.suffix.lower() not in PLOT_FORMATS:
        raise BadParameter(f"The file's name must end in one of {', '.join(PLOT_FORMATS)}.")
    return writable(file)


TableFormat = Annotated[Literal["text", "markdown", "latex"], Option("--format", help="How to print the table.")]
PlotFile = Annotated[Path | None, Option(dir_okay=False, callback=plottable, help="Draw the gains in this file.")]


def show_report(result: "Report", table_format: str, as_json: bool) -> None:
    from service.cli.terminal import note, show_json, write

    if as_json:
        show_json(result.model_dump(mode="json"))
    elif table_format == "text":
        write(str(result))
    else:
        write(result.to_markdown() if table_format == "markdown" else result.to_latex())
        note("\n".join(result.sentences()))


def draw_report(result: "Report", file: Path | None) -> None:
    if file:
        result.plot(file)
