"""`beds` and `doctor`: what this machine has to grade with."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit

from service.cli.exits import ExitStatus, exiting
from service.cli.options import AsJson, DataFolder, SandboxKind, read_settings

if TYPE_CHECKING:
    from rich.console import RenderableType

    from beds.bed import Bed
    from graders.verdict import BedSummary


def beds(
    names: Annotated[list[str] | None, Argument(help="Beds to measure and show in full. Default: list all.")] = None,
    data: DataFolder = None,
    as_json: AsJson = False,
) -> None:
    """List the beds, or show a bed's features, budget, floor and ceiling."""
    from beds.cache import Cache
    from beds.registry import BEDS, UnknownBed, find_bed
    from graders.settings import GraderSettings
    from graders.summary import summarise
    from service.cli.terminal import progress, show, show_json

    if not names:
        catalogue = [_entry(find_bed(name)) for name in BEDS]
        return show_json(catalogue) if as_json else show(*_catalogue(catalogue))
    with exiting(ExitStatus.WRONG_CALL, UnknownBed):
        chosen = [find_bed(name) for name in names]
    settings = read_settings(GraderSettings, data=data)
    with progress("measuring floors and ceilings") as report:
        summaries = [summarise(bed, Cache(settings.cache, report)) for bed in chosen]
    if as_json:
        return show_json([summary.model_dump(mode="json") for summary in summaries])
    return show(*(part for summary in summaries for part in _in_full(summary)))


def doctor(sandbox: SandboxKind = None, data: DataFolder = None, as_json: AsJson = False) -> None:
    """Test that a sandbox starts here, and holds."""
    from graders.doctor import examine
    from graders.settings import GraderSettings
    from service.cli.terminal import columns, line, lines, progress, show, show_json

    settings = read_settings(GraderSettings, sandbox=sandbox, data=data)
    with progress("testing the sandbox"):
        checks = examine(settings)
    is_well = all(check.ok for check in checks)
    if as_json:
        show_json([{"name": check.name, "ok": check.ok, "detail": check.detail} for check in checks])
    else:
        marks = {True: line("pass", "green"), False: line("FAIL", "bold red")}
        rows = [(marks[check.ok], check.name, lines(check.detail)) for check in checks]
        show(columns(*rows), "", "This machine can grade." if is_well else "This machine is not fit to grade.")
    raise Exit(ExitStatus.OK if is_well else ExitStatus.ERROR)


def _entry(bed: "Bed") -> dict[str, Any]:
    """The part of a bed's summary that takes no drawing of episodes."""
    return {key: getattr(bed, key) for key in ("name", "summary", "objective", "candidates", "features", "settings")}


def _catalogue(entries: list[dict[str, Any]]) -> Iterator["RenderableType"]:
    from service.cli.terminal import columns

    rows = [
        (each["name"], each["objective"], str(each["candidates"]), str(len(each["features"])), each["summary"])
        for each in entries
    ]
    yield columns(*rows, headings=("bed", "objective", "K", "F", ""))
    yield ""
    yield "A ranker scores K candidates of F features each. `daedalus beds NAME` measures a bed's floor and ceiling."


def _in_full(bed: "BedSummary") -> Iterator["RenderableType"]:
    from service.cli.report import CEILING, FLOOR, OBJECTIVES
    from service.cli.terminal import columns, indented, line

    no_gap = "" if bed.has_gap else "; here it is within noise of the floor"
    yield line(bed.name, "bold") + line(f": {bed.summary}")
    yield indented(
        columns(
            ("objective", f"{bed.objective}: {OBJECTIVES[bed.objective]}"),
            ("blind", f"{bed.blind:.4f}  a random pick"),
            ("floor", f"{bed.floor:.4f}  {FLOOR}"),
            ("ceiling", f"{bed.ceiling:.4f}  {CEILING}{no_gap}"),
            ("candidates", str(bed.candidates)),
            ("features", ", ".join(bed.features)),
            ("settings", ", ".join(f"{key}={value:g}" for key, value in bed.settings.items())),
            ("budget", f"{bed.param_budget:,} numbers, and {bed.flop_budget:,} FLOPs an episode"),
            ("version", bed.digest),
        )
    )
    yield ""
