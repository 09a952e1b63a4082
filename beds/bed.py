"""What a bed is: its episodes, its budget, and the recipe that trains every ranker on it."""

import hashlib
import sys
from abc import abstractmethod
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PrivateAttr

from beds.cache import Cache
from resolvent._source import source_digest
from resolvent.objectives import ObjectiveName

Floats = NDArray[np.float32]

REFERENCES = Path(__file__).parent / "references"
BOOSTED_TREES = "boosted-trees"  # the one reference that has no folder, as LightGBM fits it
SHARED_CODE = ("fitting.py", "kernels.py", "ordering.py", "sampling.py")  # that simulated beds draw episodes with


@dataclass(frozen=True, kw_only=True)
class Episodes:
    """N episodes of K candidates. The candidates are listed as a planner lists them, with its own pick first."""

    features: Floats  # [N, K, F]
    expected: Floats  # [N, K] posterior value, higher is better: a chance, or minus the cost
    mask: NDArray[np.bool_] | None = None  # [N, K], True for a real candidate
    group: NDArray[np.intp] | None = None  # [N], from 0; episodes of one group are not independent


@dataclass(frozen=True, kw_only=True)
class Exam(Episodes):
    """Test episodes. Only `features` and `mask` ever leave the host."""

    realised: Floats  # [N, K] the value that really came about, on the scale of `expected`
    cost: Floats  # [N, K] realised distance to the goal
    bayes_pick: NDArray[np.intp]  # [N], chosen on other draws than `expected`, or it would be biased upward


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How every ranker on a bed is trained."""

    steps: int
    batch: int
    learning_rate: float
    learning_rates: tuple[float, float]  # the range that a manifest may choose from
    weight_decay: float = 0.0
    emphasis: float = 1.0  # the power to which the labels are raised


@dataclass(frozen=True, kw_only=True)
class Terms:
    """The budget, the training and the pass marks that apply to every ranker on a bed."""

    numbers: int  # parameters and constants together
    flops: int  # one episode's forward pass
    recipe: Recipe
    training_episodes: int
    test_episodes: int
    floor_margin: float
    pool_margin: float
    pool: tuple[str, ...]  # folders of beds/references, absolute paths, or BOOSTED_TREES

    @property
    def identity(self) -> str:
        """The text that a bed's digest covers. Stored boards are keyed on it, so it must never change.

        A new field is left out unless it is written in here. If it changes scores, raise the bed's `version`.
        """
        recipe = self.recipe
        return (
            f"Terms(numbers={self.numbers!r}, flops={self.flops!r}, recipe=Recipe(steps={recipe.steps!r}, "
            f"batch={recipe.batch!r}, learning_rate={recipe.learning_rate!r}, "
            f"learning_rates={recipe.learning_rates!r}, weight_decay={recipe.weight_decay!r}, "
            f"emphasis={recipe.emphasis!r}), training_episodes={self.training_episodes!r}, "
            f"test_episodes={self.test_episodes!r}, floor_margin={self.floor_margin!r}, "
            f"pool_margin={self.pool_margin!r}, pool={self.pool!r})"
        )


class Bed(BaseModel):
    """A source of episodes. To add one, subclass it, set the class variables and write the abstract methods.

    A subclass's pydantic fields are its settings, which users can change by name, as in `shift:sigma=3`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    family: ClassVar[str]
    version: ClassVar[int]  # raise it when the episodes or their values change: scores no longer compare
    summary: ClassVar[str]
    objective: ClassVar[ObjectiveName]
    terms: ClassVar[Terms]
    evaluation: ClassVar[str] = "offline"  # how rankers are judged: a key of graders.execution.kinds.EVALUATIONS
    padded: ClassVar[bool] = False
    fixed_exam: ClassVar[bool] = False  # `draw_exam` gives the same episodes every time, so a server guards them
    hindsight: ClassVar[bool] = False  # no posterior is known: `expected` is what happened, and there is no ceiling
    private: ClassVar[bool] = False  # a server hides from submitters all that was computed from episodes but figures
    rule_features: ClassVar[tuple[str, ...]] = ()  # ready-made rules, which an untrained ranker may start from
    distance_features: ClassVar[tuple[str, ...]] = ()  # the distance and its rank, which probes leave as they are

    @property
    @abstractmethod
    def candidates(self) -> int:
        """K, the number of candidates in an episode, padding included."""

    @property
    @abstractmethod
    def features(self) -> tuple[str, ...]:
        """The names of a candidate's F features, in order."""

    @abstractmethod
    def draw_training(self, count: int, rng: np.random.Generator, cache: Cache) -> Episodes:
        """Return `count` training episodes. Draw all random numbers from `rng`, and keep any fixed cost in `cache`."""

    @abstractmethod
    def draw_exam(self, count: int, rng: np.random.Generator, cache: Cache) -> Exam:
        """Return `count` test episodes with their outcomes, independent of the training episodes.

        The same `rng` must give the same episodes, so that a verdict can be replayed. An exception that is raised here
        gives the verdict `error`.
        """

    @abstractmethod
    def distance(self, features: Floats) -> Floats:
        """Return the planner's own cost [N, K], read from `features` [N, K, F]. Its lowest is the floor's pick."""

    _exam_seed: int = PrivateAttr(1)

    @property
    def exam_seed(self) -> int:
        """The seed of the test episodes, on a simulated bed whose test set is fixed."""
        return self._exam_seed

    def with_exam_seed(self, seed: int) -> Self:
        """Return a copy with this `exam_seed`. A server keeps its seed secret, or anyone could simulate its labels."""
        bed = self.model_copy()
        bed._exam_seed = seed
        return bed

    @classmethod
    def missing(cls) -> str | None:
        """Return a sentence that says what must be installed before this bed can be used, or None."""
        return None

    @property
    def settings(self) -> dict[str, float]:
        return self.model_dump()

    @property
    def name(self) -> str:
        """The family and any changed settings, in the one spelling that `find_bed` turns back into this bed."""
        changed = ",".join(f"{key}={value}" for key, value in self.model_dump(exclude_defaults=True).items())
        return f"{self.family}:{changed}" if changed else self.family

    @property
    def digest(self) -> str:
        """The identity of this version of the bed. Scores compare, and share a board, only between equal digests."""
        parts = (self.family, self.version, self.settings, self.objective, self.features)
        definition = f"({', '.join(map(repr, parts))}, {self.terms.identity})"
        return "sha256:" + hashlib.sha256(definition.encode()).hexdigest()

    @property
    def cache_key(self) -> tuple[str, str]:
        """The key of this bed's cached files. It covers the code too, in case an edit did not raise `version`."""
        return self.digest, _code_digest(type(self))

    def training_set(self, cache: Cache) -> Episodes:
        """Return the bed's fixed training episodes, drawing them if they are not in `cache`."""

        def draw() -> dict[str, np.ndarray]:
            episodes = self.draw_training(self.terms.training_episodes, np.random.default_rng(0), cache)
            named = {field.name: getattr(episodes, field.name) for field in fields(Episodes)}  # it may be an `Exam`
            return {name: array for name, array in named.items() if array is not None}

        return Episodes(**cache.arrays(f"{self.family} training set", self.cache_key, draw))


@cache
def _code_digest(kind: type) -> str:
    """Digest the files of a bed's class and its bases, their folders where they are packages, and the shared code."""
    files = {Path(__file__).with_name(name) for name in SHARED_CODE}
    for base in kind.__mro__:
        if issubclass(base, Bed) and (file := getattr(sys.modules.get(base.__module__), "__file__", None)):
            files.update(Path(file).parent.glob("*.py") if file.endswith("__init__.py") else [Path(file)])
    return source_digest(sorted(files, key=lambda file: file.parts[-2:]))
