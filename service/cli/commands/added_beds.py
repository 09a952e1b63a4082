"""`bed add` and `bed remove`: beds that are made of your own log or task."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from service.cli.commands.inspecting import prepare, show_beds
from service.cli.commands.operating import operating
from service.cli.exits import CommandError, ExitStatus
from service.cli.log_options import ColumnOptions, Objective, by_role
from service.cli.options import AsJson, DataFolder
from service.cli.task_options import running_users_code

EPISODES = 2000

BedName = Annotated[str, Argument(help="The bed's name: lower-case letters, digits, - and _.")]

bed = Typer(name="bed", help="Make beds of your own logs and tasks.", no_args_is_help=True)


@bed.command()
def add(
    name: BedName,
    source: Annotated[str, Argument(help="A log, as for `diagnose`, or a task: FILE.py or FILE.py:FUNCTION.")],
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
    episodes: Annotated[
        int | None, Option(help=f"For a task: how many episodes each arm of a verdict plays. Default: {EPISODES:,}.")
    ] = None,
    include: Annotated[
        list[Path] | None,
        Option(
            exists=True,
            help="For a task: a file or folder beside it that it needs, but does not import or name. Repeatable.",
        ),
    ] = None,
    data: DataFolder = None,
    as_json: AsJson = False,
) -> None:
    """Make a bed of a log, or a bed that is judged in closed loop of a task.

    A task is trusted code, which the grader runs outside any sandbox. With a shared database, every worker gets a copy
    of it, and of the files in or below its folder that it imports or names in a string. Install its packages on the
    workers yourself: one that cannot play it leaves its jobs to others.
    """
    from service import added_beds
    from service.cli.terminal import note

    is_task = re.search(r"\.py(:\w+)?$", source) is not None
    if is_task and column:
        raise CommandError(ExitStatus.WRONG_CALL, "--column is only for a log, and this is a task.")
    if not is_task and (include or episodes is not None):
        raise CommandError(ExitStatus.WRONG_CALL, "--episodes and --include are only for a task, and this is a log.")
    episodes = EPISODES if episodes is None else episodes
    with operating(data=data) as settings:
        options = objective, budget, replace, public_training
        if is_task:
            with running_users_code():
                added, notes = added_beds.add_task_bed(
                    settings, name, source, episodes, *options, include or (), partial(prepare, settings=settings)
                )
        else:
            added, notes = added_beds.add_bed(settings, name, Path(source), *options, by_role(column))
    show_beds([added], settings, as_json)
    for each in [*notes, f"Added. Grade on it with --bed {name}."]:
        note(each)


@bed.command()
def remove(name: BedName, data: DataFolder = None) -> None:
    """Stop offering a bed that you added, and delete what is stored of it. Its verdicts stay."""
    from service import added_beds
    from service.cli.terminal import note

    with operating(data=data) as settings:
        added_beds.remove_bed(settings, name)
    note(f"Removed {name}.")
