"""Describes an operator's task as a bed, from a few episodes of it."""

import ast
from importlib.util import find_spec
from pathlib import Path

from beds.bed import Recipe, Terms
from beds.closed_loop import Preparation
from beds.logs.build import check_name, default_budget, flop_budget
from beds.logs.labels import BASE
from beds.logs.log import Outcome
from beds.task_bed import TaskCard, file_digest
from graders.closed_loop.record import probe
from graders.closed_loop.seeds import check_count
from graders.closed_loop.task import FileFunction, load_task
from resolvent.errors import TaskError

LEAST_EPISODES = 100


def describe_task(
    name: str, reference: str, episodes: int, objective: Outcome | None, budget: int | None, public_training: bool
) -> TaskCard:
    """Return the card of a bed whose task is `FILE.py[:FUNCTION]`, and whose verdicts play `episodes` for each arm.

    By default it is scored by success, if the task returns that. Raises `UsageError` if the task cannot make a bed.
    """
    check_name(name)
    check_count("episodes", episodes, LEAST_EPISODES)
    task = load_task(reference)
    assert isinstance(task.source, FileFunction)
    decision, (first, *_) = probe(task)
    objective = objective or ("success" if "success" in first.outcome else "cost")
    if objective not in first.outcome:
        raise TaskError(f'The task returns no "{objective}", so the bed cannot be scored by it.')
    _, candidates, columns = decision["features"].shape
    features, file = columns + len(BASE), task.source.file.path
    numbers = budget or default_budget(features)
    batch = max(4, min(1024 // candidates, 128))
    return TaskCard(
        name=name,
        file=file,
        function=task.source.name,
        source=file_digest(file),
        packages=_installed_imports(file),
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


def _installed_imports(file: Path) -> tuple[str, ...]:
    """Return the packages that `file` imports, but for those that lie beside it."""
    names: set[str] = set()
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.add(node.module)
    beside = {path.stem for path in file.parent.iterdir()}
    return tuple(sorted(filter(find_spec, {name.partition(".")[0] for name in names} - beside)))
