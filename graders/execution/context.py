"""What one grading job works with: its bed, its sandboxes, and the random streams that follow from its seed."""

import hashlib
from dataclasses import dataclass, field

import numpy as np

from beds.bed import Bed, Exam
from beds.cache import Cache
from graders.execution.executor import SandboxExecutor
from graders.execution.open_sandboxes import OpenSandboxes
from graders.execution.references import References, ReferenceScorer, train_references
from graders.execution.training_set import TrainingSet
from graders.limits import Limits
from resolvent.errors import Cancelled
from sandbox.parent import Files
from sandbox.pool import WarmPool


@dataclass
class GradingContext:
    bed: Bed
    cache: Cache
    training: TrainingSet
    pool: WarmPool
    reference_scorer: ReferenceScorer
    trainers: int  # how many sandboxes work side by side
    limits: Limits
    closed: bool = False
    _executors: list[SandboxExecutor | OpenSandboxes] = field(default_factory=list)

    def new_executor(self) -> SandboxExecutor:
        """Return sandboxes for one submission, which end with this job. Raises `Cancelled` if it has ended."""
        self._executors.append(executor := SandboxExecutor(self.pool, self.trainers, self.limits))
        if self.closed:
            raise Cancelled
        return executor

    def open_sandboxes(self, files: Files) -> OpenSandboxes:
        """Return the same for an open submission with these files."""
        self._executors.append(sandboxes := OpenSandboxes(self.pool.open_parent(files), files))
        if self.closed:
            raise Cancelled
        return sandboxes

    def references(self) -> References:
        """Return the bed's reference rankers, training any that are not in the cache."""
        with self.new_executor() as executor:
            return train_references(ReferenceDraw(self, "references"), executor)

    def close(self) -> None:
        """End the job and kill its sandboxes. Any thread may call this."""
        self.closed = True
        for executor in self._executors:
            executor.close()


@dataclass(frozen=True)
class Draw:
    """The random choices of one verdict. Each purpose has its own stream, so none tells anything of another."""

    context: GradingContext
    seed: str
    exam_drawn_ahead: Exam | None = None  # what `draw_exam` gave for this bed and seed, before the job came

    def rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng(int.from_bytes(hashlib.sha256(repr((self.seed, purpose)).encode()).digest()))

    def draw_exam(self) -> Exam:
        bed, cache = self.context.bed, self.context.cache
        return self.exam_drawn_ahead or bed.draw_exam(bed.terms.test_episodes, self.rng("exam"), cache)

    def training_seeds(self) -> list[int]:
        return self.rng("training").integers(2**31, size=self.context.limits.seeds).tolist()


class ReferenceDraw(Draw):
    """The references are trained once a bed, so their seeds are fixed."""

    def training_seeds(self) -> list[int]:
        return list(range(self.context.limits.seeds))
