"""What a bed is: its episodes, its budget, and the recipe that trains every ranker on it."""

import hashlib
import inspect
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


@dataclass(frozen=True, kw_only=True)
class Episodes:
    """Candidates are listed as a planner lists them, nearest first, so the floor picks the first."""

    features: Floats  # [N, K, F]
    expected: Floats  # [N, K] posterior value, higher is better: a chance, or minus the cost
    mask: NDArray[np.bool_] | None = None  # [N, K], True for a real candidate


@dataclass(frozen=True, kw_only=True)
class Exam(Episodes):
    """Test episodes. Only `features` and `mask` ever leave the host."""

    realised: Floats  # [N, K] the value that really came about, on the scale of `expected`
    cost: Floats  # [N, K] realised distance to the goal
    bayes_pick: NDArray[np.intp]  # [N], chosen on other draws than `expected`, or it would be biased upward
    group: NDArray[np.intp] | None = None  # [N], from 0; episodes of one group are not independent


@dataclass(frozen=True, kw_only=True)
class Recipe:
    steps: int
    batch: int
    learning_rate: float
    learning_rates: tuple[float, float]  # the range that a manifest may choose from
    weight_decay: float = 0.0
    emphasis: float = 1.0  # the power to which the labels are raised


@dataclass(frozen=True, kw_only=True)
class Terms:
    """What every ranker on a bed is given, and held to."""

    numbers: int  # parameters and constants together
    flops: int  # one episode's forward pass
    recipe: Recipe
    training_episodes: int
    test_episodes: int
    floor_margin: float
    pool_margin: float
    pool: tuple[str, ...]  # folders of beds/references, or absolute paths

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
    """A subclass's fields are its settings, which users can change by name."""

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
    def candidates(self) -> int: ...

    @property
    @abstractmethod
    def features(self) -> tuple[str, ...]: ...

    @abstractmethod
    def draw_training(self, count: int, rng: np.random.Generator, cache: Cache) -> Episodes: ...

    @abstractmethod
    def draw_exam(self, count: int, rng: np.random.Generator, cache: Cache) -> Exam: ...

    @abstractmethod
    def distance(self, features: Floats) -> Floats:
        """The planner's own cost [N, K], read from the features."""

    _exam_seed: int = PrivateAttr(1)

    @property
    def exam_seed(self) -> int:
        """What a simulated bed draws its fixed exam from."""
        return self._exam_seed

    def with_exam_seed(self, seed: int) -> Self:
        """A server's is secret, or anyone could simulate its test labels at home."""
        bed = self.model_copy()
        bed._exam_seed = seed
        return bed

    @classmethod
    def missing(cls) -> str | None:
        """What must be installed before this bed can be used, if anything."""
        return None

    @property
    def settings(self) -> dict[str, float]:
        return self.model_dump()

    @property
    def name(self) -> str:
        """The one spelling of this bed and its changed settings, which `find_bed` reads back."""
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
        """The digest and the code behind it, so that a cache is not stale even if `version` is."""
        return self.digest, _code_digest(type(self))

    def training_set(self, cache: Cache) -> Episodes:
        """The bed's fixed training episodes."""

        def draw() -> dict[str, np.ndarray]:
            episodes = self.draw_training(self.terms.training_episodes, np.random.default_rng(0), cache)
            named = {field.name: getattr(episodes, field.name) for field in fields(Episodes)}  # it may be an `Exam`
            return {name: array for name, array in named.items() if array is not None}

        return Episodes(**cache.arrays(f"{self.family} training set", self.cache_key, draw))


@cache
def _code_digest(kind: type) -> str:
    files = sorted(
        {*Path(__file__).parent.glob("*.py"), *Path(__file__).parent.glob("*/*.py"), Path(inspect.getfile(kind))}
    )
    return source_digest(files)
