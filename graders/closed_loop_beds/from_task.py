"""Describes an operator's task as a bed, from a few episodes of it."""

from pathlib import Path

from beds.bed import Recipe, Terms
from beds.cache import Cache
from beds.closed_loop import Preparation
from beds.logs.build import check_name, default_budget, flop_budget
from beds.logs.labels import BASE
from beds.logs.log import Outcome
from beds.task_bed import Files, TaskBed, TaskCard, changed_files, import_from
from graders.closed_loop.record import probe
from graders.closed_loop.seeds import check_count
from graders.closed_loop.task import FileFunction, load_task
from graders.closed_loop_beds.task_files import installed_imports
from resolvent.errors import TaskError

LEAST_EPISODES = 100


def describe_task(
    name: str,
    folder: Path,
    files: Files,
    function: str,
    episodes: int,
    objective: Outcome | None,
    budget: int | None,
    public_training: bool,
) -> TaskCard:
    """Return the card of a bed whose task is in the first of `files`, and whose verdicts play `episodes` for each arm.

    An empty `function` stands for the file's `episode` or `episodes`. By default the bed is scored by success, if the
    task returns that. Raises `UsageError` if the task cannot make a bed.
    """
    check_name(name)
    check_count("episodes", episodes, LEAST_EPISODES)
    file = folder / files[0][0]
    import_from(folder, files)
    task = load_task(f"{file}:{function}")
    assert isinstance(task.source, FileFunction)
    decision, (first, *_) = probe(task)
    objective = objective or ("success" if "success" in first.outcome else "cost")
    if objective not in first.outcome:
        raise TaskError(f'The task returns no "{objective}", so the bed cannot be scored by it.')
    _, candidates, columns = decision["features"].shape
    features, written = columns + len(BASE), changed_files(folder, files)  # such as a log of its own
    numbers = budget or default_budget(features)
    batch = max(4, min(1024 // candidates, 128))
    return TaskCard(
        name=name,
        folder=folder,
        files=tuple((path, digest) for path, digest in files if path not in written),
        function=task.source.name,
        packages=installed_imports(file, files),
        objective=objective,
        candidates=candidates,
        features=features,
        terms=Terms(
            numbers=numbers,
            flops=flop_budget(candidates, numbers),
            recipe=Recipe(steps=1000, batch=batch, learning_rate=5e-3, learning_rates=(1e-4, 1e-1)),
            training_episodes=3 * episodes,
            test_episodes=episodes,
            floor_margin=0.0,
            pool_margin=0.0,
            pool=("anchored",),
        ),
        preparation=Preparation(learning_episodes=episodes, held_out_decisions=episodes, top_episodes=episodes // 5),
        public_training=public_training,
    )


def check_playable(bed: TaskBed, cache: Cache) -> None:
    """Play a few episodes. Raises `TaskError` if this machine lacks a package or a file that the task needs."""
    if lacking := bed.card.lacking_packages():
        raise TaskError(lacking)
    probe(load_task(bed.task(cache)))
