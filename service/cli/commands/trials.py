"""`trial` and `improve`: play your own planner, on this machine."""

import os
import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from resolvent.errors import UsageError
from service.cli.options import AsJson, writable
from service.cli.tables import PlotFile, TableFormat, draw_report, show_report
from service.cli.task_options import Jobs, Resume, Seed, TaskFile, Timeout, running_users_code


def trial(
    task: TaskFile,
    rerankers: Annotated[
        list[str] | None,
        Argument(help="Each is a saved reranker, FILE.py:FUNCTION or SUBMISSION:WEIGHTS. Put NAME= first to name it."),
    ] = None,
    episodes: Annotated[int, Option(help="How many seeds each arm plays.")] = 200,
    seed: Seed = 0,
    jobs: Jobs = None,
    timeout: Timeout = None,
    resume: Resume = None,
    table_format: TableFormat = "text",
    plot: PlotFile = None,
    as_json: AsJson = False,
) -> None:
    """Play your planner with and without each reranker, on the same seeds, and report the paired gains."""
    from graders.closed_loop.trial import trial

    with running_users_code():
        arms = _by_name(rerankers or [])
        result = trial(task, arms, episodes, seed=seed, jobs=jobs, timeout=timeout, resume=resume)
    show_report(result, table_format, as_json)
    draw_report(result, plot)


def improve(
    task: TaskFile,
    episodes: Annotated[int, Option(help="The most episodes to play while learning.")] = 1000,
    test_episodes: Annotated[
        int | None, Option(help="How many new seeds the final test plays. Default: half as many, from 100 to 500.")
    ] = None,
    save: Annotated[
        Path | None,
        Option(dir_okay=False, callback=writable, help="Write the reranker to this file. Default: in the data folder."),
    ] = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    timeout: Timeout = None,
    resume: Resume = None,
    table_format: TableFormat = "text",
    plot: PlotFile = None,
    as_json: AsJson = False,
) -> None:
    """Learn a reranker from your planner's own episodes, and test it on new seeds."""
    from graders.closed_loop.improve import improve
    from service.cli.terminal import note

    with running_users_code():
        result = improve(task, episodes, test_episodes, seed=seed, jobs=jobs, timeout=timeout, resume=resume)
    show_report(result, table_format, as_json)
    if save or result.improved:
        save = save or _unused_file()
        result.reranker.save(save)
        note(f"The reranker is in {save}" if result.improved else f"The reranker in {save} changes nothing.")
    draw_report(result, plot)


def _unused_file() -> Path:
    """Return a new file in the data folder, so that a long run is not lost for want of `--save`."""
    from graders.settings import GraderSettings

    folder = GraderSettings().data / "rerankers"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.safetensors"


def _by_name(arguments: list[str]) -> dict[str, str]:
    """Name each arm by what stands before `=`, or by its function or file. Arms of one name go by their whole paths."""
    from graders.closed_loop.task import split_reference

    pairs = []
    for text in arguments:
        path, part = split_reference(text)
        name, _, rest = text.partition("=")
        short = part if part and path.suffix == ".py" else path.resolve().stem
        pairs.append((name, rest) if name and rest and not path.exists() else (short, text))
    names = [name for name, _ in pairs]
    named = {name if names.count(name) == 1 else text: text for name, text in pairs}
    if len(named) < len(pairs):
        raise UsageError("An arm is given twice. To play it twice, give each a name, as NAME=PATH.")
    return named
