"""All that one job draws on: its bed, its secret seed, and its sandboxes."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from beds.bed import Bed
from beds.cache import Cache
from graders.execution.executor import SandboxExecutor
from graders.execution.presentation import Presentation
from graders.execution.references import References, ReferenceScorer
from graders.execution.sealed_trainer import Run, TrainingSet
from graders.intake.source import RankerSource
from graders.limits import Limits
from graders.statistics.baselines import Baselines
from resolvent.errors import Cancelled
from sandbox.pool import WarmPool


@dataclass
class GradingContext:
    bed: Bed
    cache: Cache
    training: TrainingSet
    pool: WarmPool
    reference_scorer: ReferenceScorer
    trainers: int
    limits: Limits
    closed: bool = False
    _executors: list[SandboxExecutor] = field(default_factory=list)

    def new_executor(self) -> SandboxExecutor:
        self._executors.append(executor := SandboxExecutor(self.pool, self.trainers, self.limits))
        if self.closed:
            raise Cancelled
        return executor

    def close(self) -> None:
        """Any thread may call this, to end the job."""
        self.closed = True
        for executor in self._executors:
            executor.close()


@dataclass(frozen=True)
class Draw:
    """Test episodes and training seeds. Each purpose has a stream of its own, and none tells of another."""

    context: GradingContext
    seed: str

    def rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng(int.from_bytes(hashlib.sha256(repr((self.seed, purpose)).encode()).digest()))

    def run(self, candidate: RankerSource, purpose: str = "training") -> Run:
        shop = self.context
        seeds = self.rng(purpose).integers(2**31, size=shop.limits.seeds).tolist()
        return Run(candidate, shop.bed, shop.training, seeds, shop.new_executor(), shop.limits)

    @cached_property
    def scale(self) -> Baselines:
        bed, shop = self.context.bed, self.context
        return Baselines(bed, bed.draw_exam(bed.terms.test_episodes, self.rng("exam"), shop.cache), shop.limits)

    @cached_property
    def listing(self) -> Presentation:
        return Presentation.shuffled(self.scale.exam.features, self.scale.exam.mask, self.rng("order"))

    def reference_values(self, references: References) -> dict[str, np.ndarray]:
        """The value [seeds, N] of each reference's picks."""
        scores = self.context.reference_scorer.score(references, self.listing, wanted=lambda: not self.context.closed)
        if self.context.closed:
            raise Cancelled
        return {name: self.scale.value(each) for name, each in scores.items()}
