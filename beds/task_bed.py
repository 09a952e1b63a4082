"""A closed-loop bed that is made of an operator's own task. The task is trusted code, as every bed is."""

import hashlib
from collections.abc import Callable
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, Literal

from beds.bed import Terms
from beds.cache import Cache
from beds.closed_loop import ClosedLoopBed, Preparation
from beds.figures import Record
from beds.logs.bed_file import feature_names


class TaskCard(Record):
    """All that is stored of such a bed. The task stays where it is, so that it finds its neighbours and its weights."""

    format: Literal[1] = 1
    name: str
    file: Path
    function: str
    source: str  # the file's digest when the bed was added
    packages: tuple[str, ...]  # that the file imports
    objective: Literal["cost", "success"]
    candidates: int
    features: int
    terms: Terms
    preparation: Preparation
    public_training: bool


def file_digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


@lru_cache(maxsize=256)
def task_bed(card: TaskCard) -> ClosedLoopBed:
    """Return the bed that `card` describes. Nothing of the task is run until the bed is used."""
    definition = repr((card.source, card.function, card.preparation))

    class OfTask(ClosedLoopBed):
        family: ClassVar = card.name
        version: ClassVar = int(hashlib.sha256(definition.encode()).hexdigest()[:15], 16)
        summary: ClassVar = f"A planner with the ranker in its loop, scored by {card.terms.test_episodes:,} episodes"
        objective: ClassVar = card.objective
        terms: ClassVar = card.terms
        preparation: ClassVar = card.preparation
        private: ClassVar = not card.public_training

        @classmethod
        def missing(cls) -> str | None:
            if not card.file.is_file() or file_digest(card.file) != card.source:
                return f"The task of bed {card.name}, {card.file.name}, is gone or edited. Add it again with --replace."
            if lacking := [package for package in card.packages if find_spec(package) is None]:
                return f"Bed {card.name} needs packages that are not installed here: {', '.join(lacking)}."
            return None

        @property
        def candidates(self) -> int:
            return card.candidates

        @property
        def features(self) -> tuple[str, ...]:
            return feature_names(card.features, has_endpoints=False, given=())

        def task(self, cache: Cache) -> Callable[..., Any] | str:
            return f"{card.file}:{card.function}"

    return OfTask()
