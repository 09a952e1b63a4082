"""`diagnose` and `bed`: what a planner's own logged episodes are good for."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option, Typer

from service.cli.exits import ExitStatus, exiting
from service.cli.inspecting import show_beds
from service.cli.operating import operating
from service.cli.options import AsJson, DataFolder, writable

if TYPE_CHECKING:
    from rich.console import RenderableType

    from beds.diagnosis import Diagnosis, Figure

LogFile = Annotated[Path, Argument(exists=True, help="The episodes, as npz or safetensors.")]
BedName = Annotated[str, Argument(help="Lower-case letters, digits, - and _.")]
Objective = Annotated[
    Literal["cost", "success"] | None, Option(help="Which to go by, if the file has both `cost` and `success`.")
]

bed = Typer(name="bed", help="Make beds of your own planner's logged episodes.", no_args_is_help=True)


def diagnose(
    file: LogFile,
    objective: Objective = None,
    plot: Annotated[
        Path | None, Option(dir_okay=False, callback=writable, help="Draw it too, to this png, svg or pdf file.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Would re-ranking help your planner? Reads `predicted`, `realised` and `goal`."""
    from beds import diagnosis
    from resolvent.errors import BadLog
    from service.cli.terminal import note, show, show_json

    with exiting(ExitStatus.WRONG_CALL, BadLog):
        found = diagnosis.diagnose(file, objective)
    if as_json:
        show_json(found.model_dump())
    else:
        show(*_describe(found))
    if plot:
        from beds.diagnosis.plot import draw

        with exiting(ExitStatus.WRONG_CALL, ValueError):
            draw(found, plot)
        note(f"The plot is in {plot}.")
    elif not as_json:
        note("For a picture of this, add --plot diagnosis.png.")


@bed.command()
def add(
    name: BedName,
    file: Annotated[Path, Argument(exists=True, help="An npz or safetensors file, or a folder as D-JEPA's are.")],
    objective: Objective = None,
    budget: Annotated[
        int | None, Option(help="The numbers that a ranker may hold. Default: 70,000, and 128 a feature.")
    ] = None,
    replace: Annotated[bool, Option("--replace", help="Replace a bed of this name, and start a new board.")] = False,
    data: DataFolder = None,
    as_json: AsJson = False,
) -> None:
    """Audit logged episodes, hold some out, and offer them as a bed."""
    from resolvent.errors import BadLog
    from service import logged_beds
    from service.cli.terminal import note

    with operating(data=data) as settings, exiting(ExitStatus.WRONG_CALL, BadLog):
        added, notes = logged_beds.add_bed(settings, name, file, objective, budget, replace)
    show_beds([added], settings, as_json)
    for each in [*notes, f"Added. Grade on it with --bed {name}."]:
        note(each)


@bed.command()
def remove(name: BedName, data: DataFolder = None) -> None:
    """Stop offering a logged bed, and delete its episodes. Its verdicts stay."""
    from resolvent.errors import UnknownBed
    from service import logged_beds
    from service.cli.terminal import note

    with operating(data=data) as settings, exiting(ExitStatus.WRONG_CALL, UnknownBed):
        logged_beds.remove_bed(settings, name)
    note(f"Removed {name}.")


def _describe(found: "Diagnosis") -> Iterator["RenderableType"]:
    from service.cli.report import gauge, section
    from service.cli.terminal import columns, line

    def spelt(figure: "Figure", form: str = ".3g") -> tuple[str, str]:
        return f"{figure.value:{form}}", f"{figure.low:{form}} to {figure.high:{form}}"

    left_out = f"; {found.dropped:,} more had no choice to make" if found.dropped else ""
    yield line(
        f"{found.episodes:,} episodes of {found.candidates} candidates, in {found.dimensions} dimensions{left_out}"
    )
    ratio = "" if found.shared_to_spread is None else f"{found.shared_to_spread:.3g} times the spread"
    yield from section(
        "Error",
        "realised minus predicted endpoint, with 95% intervals",
        columns(
            ("shared fraction", *spelt(found.shared_fraction, ".3f"), gauge(found.shared_fraction.value)),
            ("whole error", f"{found.error:.3g}", "", "root mean square, as are the next two"),
            ("shared error", f"{found.shared_error:.3g}", "", ratio),
            ("spread", f"{found.spread:.3g}", "", "of the predictions about their centre"),
        ),
    )
    yield from section(
        "The distance pick",
        "the candidate that is predicted nearest the goal",
        columns(
            ("hit", *spelt(found.hit, ".3f"), "how often it turns out nearest"),
            ("regret", *spelt(found.regret), "how much farther it ends than the best candidate"),
        ),
    )
    yield from section(
        "Re-ranking",
        f"the gain in {found.objective} on held-out episodes; it changes {found.changed:.0%} of the picks",
        columns(
            ("gain", *spelt(found.gain, "+.3g"), "judged on all the promising candidates"),
            ("direct gain", *spelt(found.direct_gain, "+.3g"), "judged on the two picks alone, which is noisier"),
        ),
    )
    yield ""
    yield line(found.recommendation, "bold")
