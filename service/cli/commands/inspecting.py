"""`beds` and `doctor`: what this machine has to grade with."""

from collections.abc import Iterator
from itertools import groupby
from string import digits
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit

from service.cli.exits import ExitStatus
from service.cli.options import AsJson, DataFolder, SandboxKind, read_settings

if TYPE_CHECKING:
    from rich.console import RenderableType

    from beds.bed import Bed
    from graders.settings import GraderSettings
    from graders.verdict import BedSummary


def beds(
    names: Annotated[list[str] | None, Argument(help="Beds to measure and show in full. Default: list all.")] = None,
    data: DataFolder = None,
    as_json: AsJson = False,
) -> None:
    """List the beds, or show a bed's features, budget, floor and ceiling."""
    from beds.logs.file_store import stored_beds
    from beds.registry import BEDS, find_bed, simulated_beds
    from graders.settings import GraderSettings
    from service.cli.terminal import line, show, show_json

    settings = read_settings(GraderSettings, data=data)
    if not names:
        catalogue = [_entry(bed) for bed in (*simulated_beds(), *stored_beds(settings.data).values())]
        lacking = [missing for kind in BEDS.values() if (missing := kind.missing())]
        return show_json(catalogue) if as_json else show(*_catalogue(catalogue), *map(line, lacking))
    chosen = [find_bed(name, settings.data) for name in names]
    return show_beds(chosen, settings, as_json)


def prepare(bed: "Bed", settings: "GraderSettings") -> "BedSummary":
    """Measure a bed's floor and top, or read them from the cache."""
    from beds.cache import Cache
    from graders.summary import summarise
    from service.cli.terminal import progress

    with progress("measuring") as report:
        return summarise(bed, Cache(settings.cache, report))


def show_beds(chosen: list["Bed"], settings: "GraderSettings", as_json: bool) -> None:
    from service.cli.terminal import show, show_json

    summaries = [prepare(bed, settings) for bed in chosen]
    if as_json:
        return show_json([summary.model_dump(mode="json") for summary in summaries])
    return show(*(part for summary in summaries for part in _in_full(summary)))


def doctor(sandbox: SandboxKind = None, data: DataFolder = None, as_json: AsJson = False) -> None:
    """Test that a sandbox starts on this machine, and keeps files and the network from its code."""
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
    from beds.figures import figure
    from resolvent.objectives import OBJECTIVES
    from service.cli.report import meanings
    from service.cli.terminal import columns, indented, line

    floor, top = meanings(bed)
    objective = OBJECTIVES[bed.objective]
    meaning = objective.meaning if bed.true_simulator is None else "the planner's mean over whole episodes"
    no_gap = "" if bed.has_gap else "; here it is within noise of the floor"
    rows = [
        ("objective", f"{bed.objective}: {meaning}; {objective.direction}"),
        ("random pick", figure(bed.blind)),
        ("floor", f"{figure(bed.floor)}  {floor}"),
        (bed.top_name, f"{figure(bed.top)}  {top}{no_gap}"),
        (
            "resolution",
            f"{bed.resolution:g}  the step to which a server rounds gains on this bed" if bed.resolution else "",
        ),
        ("candidates", str(bed.candidates)),
        ("features", _in_runs(bed.features)),
        ("settings", ", ".join(f"{key}={value:g}" for key, value in bed.settings.items())),
        ("budget", f"{bed.param_budget:,} numbers, and {bed.flop_budget:,} FLOPs an episode"),
        ("version", bed.digest),
    ]
    yield line(bed.name, "bold") + line(f": {bed.summary}")
    yield indented(columns(*(row for row in rows if row[1])))
    yield ""


def _in_runs(names: list[str]) -> str:
    runs = [list(run) for _, run in groupby(names, lambda name: name.rstrip(digits))]
    return ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(run) for run in runs)
