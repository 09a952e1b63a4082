"""`record`: writes a log of your own planner's decisions, labelled with the cost still to come."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from service.cli.options import AsJson, writable
from service.cli.task_options import Jobs, Resume, Seed, TaskFile, Timeout, running_users_code


def record(
    task: TaskFile,
    log: Annotated[Path, Argument(dir_okay=False, callback=writable, help="The npz file to write.")],
    decisions: Annotated[int, Option(help="How many of the planner's sets of candidates to label.")] = 3000,
    episodes: Annotated[int, Option(help="The most episodes to play while learning the cost still to come.")] = 1000,
    seed: Seed = 0,
    jobs: Jobs = None,
    timeout: Timeout = None,
    resume: Resume = None,
    as_json: AsJson = False,
) -> None:
    """Log your planner's candidates, each with the cost still to come from where it really ends."""
    import numpy as np

    from graders.closed_loop.record import record
    from service.cli.terminal import note, show_json

    with running_users_code():
        arrays = record(task, decisions, episodes, seed=seed, jobs=jobs, timeout=timeout, resume=resume)
    with log.open("wb") as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]
    count, candidates, features = arrays["features"].shape
    groups = len(np.unique(arrays["group"]))
    if as_json:
        show_json(
            {"log": str(log), "decisions": count, "candidates": candidates, "features": features, "groups": groups}
        )
    note(f"{log} holds {count:,} decisions of {candidates} candidates, from {groups:,} episodes.")
