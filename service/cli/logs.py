"""`diagnose`, and the options of every command that reads a planner's logged episodes."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from service.cli.exits import CommandError, ExitStatus, exiting
from service.cli.options import AsJson, writable

if TYPE_CHECKING:
    from rich.console import RenderableType

    from beds.diagnosis import Diagnosis
    from beds.figures import Interval

LogFile = Annotated[
    Path, Argument(exists=True, help="An npz, safetensors, torch, HDF5, Parquet, CSV or svmlight file of episodes.")
]
ColumnOptions = Annotated[
    list[str] | None,
    Option(
        metavar="ROLE=NAME",
        help="Say which column or array plays a role, as in cost=miss or 'features=speed,obs_*'. It can be repeated.",
    ),
]
Objective = Annotated[
    Literal["cost", "success"] | None,
    Option(help="The label to judge picks on, if the file has both `cost` and `success`."),
]


def by_role(options: list[str] | None) -> dict[str, list[str]]:
    """Return the names that `--column` gave for each role."""
    columns: dict[str, list[str]] = {}
    for role, _, names in (option.partition("=") for option in options or []):
        if not names or role in ("source", "objective"):
            raise CommandError(ExitStatus.WRONG_CALL, f"--column takes ROLE=NAME, such as cost=miss, not {role!r:.60}.")
        columns.setdefault(role.strip(), []).extend(name.strip() for name in names.split(","))
    return columns


def import_lightgbm_alone() -> None:
    """Import LightGBM without scikit-learn and pandas, which it loads if it can, and which take over a second.

    Its classes for them then do not work in this process, so only a command may do this, and not the library.
    """
    from beds.learning.boosting import import_lightgbm

    hidden = {} if "sklearn" in sys.modules else dict.fromkeys({"sklearn", "pandas"} - sys.modules.keys())
    sys.modules.update(hidden)  # type: ignore[arg-type]  # None makes an import fail
    try:
        import_lightgbm()
    finally:
        for name in hidden:
            del sys.modules[name]


def diagnose(
    file: LogFile,
    objective: Objective = None,
    column: ColumnOptions = None,
    plot: Annotated[
        Path | None, Option(dir_okay=False, callback=writable, help="Plot errors and gains in this png, svg or pdf.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say whether re-ranking would beat your planner's own pick, from its logged episodes."""
    from beds.diagnosis import FEWEST_EPISODES, examine
    from beds.logs.ragged import read_padded
    from resolvent.errors import UsageError
    from service.cli.terminal import note, show, show_json

    with exiting(ExitStatus.WRONG_CALL, UsageError):
        log = read_padded(file, FEWEST_EPISODES, objective, by_role(column))
        import_lightgbm_alone()
        found = examine(log)[0]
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


def _describe(found: "Diagnosis") -> Iterator["RenderableType"]:
    from beds.diagnosis.advice import BASELINES, CORRECTIONS
    from service.cli.report import gauge, section
    from service.cli.terminal import columns, line

    def spelt(figure: "Interval", form: str = ".3g") -> tuple[str, str]:
        return f"{figure.value:{form}}", f"{figure.low:{form}} to {figure.high:{form}}"

    size = f"{found.episodes:,} episodes of {found.candidates} candidates"
    size += f", in {found.dimensions} dimensions" if found.dimensions else ""
    size += f" and {found.groups:,} groups" if found.groups < found.episodes else ""
    yield line(size + (f"; {found.dropped:,} more had fewer than two candidates" if found.dropped else ""))
    if found.shared_fraction:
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
    picks = [("regret", *spelt(found.regret), "how much worse it turns out than the best candidate")]
    if found.hit:
        picks.insert(0, ("hit", *spelt(found.hit, ".3f"), "how often it turns out best"))
    if found.no_choice:
        picks.append(("no choice", f"{found.no_choice:,}", "", "episodes with nothing to choose, left out of hit"))
    name, meaning = BASELINES[found.baseline]
    yield from section(name[0].upper() + name[1:], meaning, columns(*picks))
    gains = [(each.name, *spelt(each.gain, "+.3g"), CORRECTIONS[each.name]) for each in found.corrections]
    if found.direct_gain != found.gain:
        gains.append(("direct gain", *spelt(found.direct_gain, "+.3g"), "the first, judged on the two picks alone"))
    yield from section(
        "Re-ranking",
        f"the gain in {found.objective} on held-out episodes; the first changes {found.changed:.0%} of the picks",
        columns(*gains),
    )
    for each in found.notes:
        yield from ("", line(each))
    yield from ("", line(found.recommendation, "bold"))
