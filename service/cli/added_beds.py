"""`bed add` and `bed remove`: beds that are made of your own log or task."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from service.cli.exits import ExitStatus, exiting
from service.cli.inspecting import prepare, show_beds
from service.cli.logs import ColumnOptions, Objective, by_role
from service.cli.operating import operating
from service.cli.options import AsJson, DataFolder
from service.cli.trials import running_users_code

BedName = Annotated[str, Argument(help="The bed's name: lower-case letters, digits, - and _.")]

bed = Typer(name="bed", help="Make beds of your own logs and tasks.", no_args_is_help=True)


@bed.command()
def add(
    name: BedName,
    file: Annotated[Path, Argument(exists=True, help="A log, as for `diagnose`, or a task's Python file.")],
    objective: Objective = None,
    column: ColumnOptions = None,
    budget: Annotated[
        int | None, Option(help="How many numbers a ranker may hold. Default: 70,000, plus 128 a feature.")
    ] = None,
    replace: Annotated[
        bool, Option("--replace", help="Replace the bed of this name. Its episodes keep their sides of the split.")
    ] = False,
    public_training: Annotated[
        bool,
        Option(
            "--public-training",
            help="Let a server's submitters download their trained weights, which can hold the whole training set.",
        ),
    ] = False,
    episodes: Annotated[int, Option(help="For a task: how many episodes each arm of a verdict plays.")] = 2000,
    data: DataFolder = None,
    as_json: AsJson = False,
) -> None:
    """Offer logged episodes as a bed, or a task as a bed that is judged in closed loop."""
    from resolvent.errors import BadLog
    from service import logged_beds
    from service.cli.terminal import note

    with operating(data=data) as settings, exiting(ExitStatus.WRONG_CALL, BadLog):
        options = objective, budget, replace, public_training
        if file.suffix == ".py":
            with running_users_code():
                added = logged_beds.add_task_bed(settings, name, str(file), episodes, *options)
                prepare(added, settings)
            notes = [f"{file} is trusted code: the grader runs it outside any sandbox. Leave it where it is."]
        else:
            added, notes = logged_beds.add_bed(settings, name, file, *options, by_role(column))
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
