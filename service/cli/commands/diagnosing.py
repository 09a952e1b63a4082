"""`diagnose`: say from a planner's log whether re-ranking would help it."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from service.cli.log_options import ColumnOptions, LogFile, Objective, by_role, import_lightgbm_alone
from service.cli.options import AsJson
from service.cli.tables import plottable

if TYPE_CHECKING:
    from rich.console import RenderableType

    from beds.diagnosis import Diagnosis
    from beds.figures import Interval


def diagnose(
    file: LogFile,
    objective: Objective = None,
    column: ColumnOptions = None,
    plot: Annotated[
        Path | None, Option(dir_okay=False, callback=plottable, help="Plot errors and gains in this png, svg or pdf.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say whether re-ranking would beat your planner's own pick, from its logged episodes."""
    from beds.diagnosis import FEWEST_EPISODES, examine
    from beds.logs.ragged import read_padded
    from service.cli.terminal import note, show, show_json

    log = read_padded(file, FEWEST_EPISODES, objective, by_role(column))
    import_lightgbm_alone()
    found = examine(log)[0]
    if as_json:
        show_json(found.model_dump())
    else:
        show(*_describe(found))
    if plot:
        from beds.diagnosis.plot import draw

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
