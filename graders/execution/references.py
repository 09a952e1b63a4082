"""The pointwise control and the reference pool: trained once a bed, as submissions are, and then cached."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np
import safetensors.numpy

from beds.bed import BOOSTED_TREES, REFERENCES
from graders.execution.executor import SandboxExecutor
from graders.execution.presentation import Presentation
from graders.execution.sealed_trainer import GraphRankers, SealedTrainer
from graders.intake.source import load_source
from graders.limits import Limits
from resolvent._source import source_digest
from resolvent.errors import Rejection, SandboxError, WorkStopped
from resolvent.trees import Trees
from sandbox.box import Sandbox
from sandbox.environment import inside_digest
from sandbox.messages import Model, Refused, Scored
from sandbox.pool import WarmPool

if TYPE_CHECKING:
    from graders.execution.context import Draw

CONTROL = "pointwise"

References = dict[str, list[Model] | Trees]


def train_references(draw: "Draw", executor: SandboxExecutor) -> References:
    """Return the bed's references by name, from the cache where they are in it. Raises `SandboxError`."""
    folders = dict.fromkeys(REFERENCES / entry for entry in (CONTROL, *draw.context.bed.terms.pool))  # or absolute

    def train(folder: Path) -> list[Model] | Trees:
        return _boosted_trees(draw) if folder == REFERENCES / BOOSTED_TREES else _graph_models(folder, draw, executor)

    # While one reference is being traced, or tries a schedule on a single seed, another keeps the cores busy.
    threads = ThreadPoolExecutor(executor.size, "reference")
    try:
        return {folder.name: trained for folder, trained in zip(folders, threads.map(train, folders), strict=True)}
    finally:
        threads.shutdown(wait=False, cancel_futures=True)  # any that are at work end when the executor is closed


def _graph_models(folder: Path, draw: "Draw", executor: SandboxExecutor) -> list[Model]:
    """Train the reference in `folder` as a sealed submission is trained, or read it from the cache."""
    bed, limits, member = draw.context.bed, draw.context.limits, load_source(folder)

    def fit() -> bytes:
        trainer = SealedTrainer(member, draw, executor)
        checks = ("isolation", "seal") if bed.hindsight else ("isolation", "seal", "budget")  # any budget can be set
        try:
            if refusal := trainer.build(checks).refusal:
                raise refusal
            rankers = trainer.start_fit()().rankers
        except Rejection as rejection:
            raise SandboxError(f"The reference ranker {folder.name} could not be trained. {rejection}") from None
        assert isinstance(rankers, GraphRankers)
        return msgspec.msgpack.encode(rankers.models)

    key = (bed.cache_key, member.digest, inside_digest(), limits.seeds, limits.longer)
    file = draw.context.cache.file(f"{bed.family} reference {folder.name}", key, fit)
    return msgspec.msgpack.decode(file.read_bytes(), type=list[Model])


def _boosted_trees(draw: "Draw") -> Trees:
    """Fit the trees in this process, since no submission's code is involved, or read them from the cache."""
    context = draw.context

    def fit() -> bytes:
        from beds.learning.reference import fit_reference

        return safetensors.numpy.save(vars(fit_reference(context.training.episodes, context.training.held_back)))

    code = source_digest(sorted((REFERENCES.parent / "learning").glob("*.py")))
    key = (context.bed.cache_key, code, inside_digest())
    file = context.cache.file(f"{context.bed.family} reference {BOOSTED_TREES}", key, fit)
    return Trees(**safetensors.numpy.load(file.read_bytes()))


class ReferenceScorer:
    """Scores the references, in a lasting sandbox that no submission's code or graph ever enters."""

    def __init__(self, pool: WarmPool, limits: Limits) -> None:
        self._pool, self._limits = pool, limits
        self._box: Sandbox | None = None
        self._lock = threading.Lock()

    @property
    def has_box(self) -> bool:
        return self._box is not None

    def score(
        self, references: References, presentation: Presentation, wanted: Callable[[], bool] = lambda: True
    ) -> dict[str, np.ndarray]:
        """Return each reference's scores [seeds, N, K], for as long as they are still wanted."""
        with self._lock:
            return {name: self._score(models, presentation) for name, models in references.items() if wanted()}

    def close(self) -> None:
        if self._box:
            self._box.close()
            self._box = None

    def _score(self, models: list[Model] | Trees, presentation: Presentation) -> np.ndarray:
        if isinstance(models, Trees):
            return models(presentation.features, presentation.real())[None]
        if self._box is None or not self._box.is_alive():
            self.close()
            self._box = self._pool.take()
        try:
            reply = self._box.ask(presentation.request(models), Scored, self._limits.run_seconds)
        except WorkStopped as stopped:
            raise SandboxError(f"A reference ranker could not be scored. {stopped}") from None
        if isinstance(reply, Refused):
            raise SandboxError(f"A reference ranker could not be scored. {reply.reason}")
        return np.nan_to_num(presentation.read(reply))
