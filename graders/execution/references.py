"""The pointwise control and the reference pool: trained once a bed, as candidates are, and then cached."""

import threading
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import msgspec
import numpy as np
import safetensors.numpy

from beds.bed import BOOSTED_TREES, REFERENCES
from graders.execution.executor import SandboxExecutor
from graders.execution.presentation import Presentation
from graders.execution.sealed_trainer import GraphRankers, SealedTrainer
from graders.intake.source import RankerSource, load_source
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
    bed, cache, limits = draw.context.bed, draw.context.cache, draw.context.limits

    def fit(name: str, member: RankerSource) -> bytes:
        trainer = SealedTrainer(member, draw, executor)
        checks = ("isolation", "seal") if bed.hindsight else ("isolation", "seal", "budget")  # any budget can be set
        try:
            if refusal := trainer.build(checks).refusal:
                raise refusal
            rankers = trainer.start_fit()().rankers
        except Rejection as rejection:
            raise SandboxError(f"The reference ranker {name} could not be trained. {rejection}") from None
        assert isinstance(rankers, GraphRankers)
        return msgspec.msgpack.encode(rankers.models)

    references: References = {}
    for folder in dict.fromkeys(REFERENCES / entry for entry in (CONTROL, *bed.terms.pool)):  # or an absolute path
        if folder == REFERENCES / BOOSTED_TREES:
            references[BOOSTED_TREES] = _boosted_trees(draw)
            continue
        name, member = folder.name, load_source(folder)
        key = (bed.cache_key, member.digest, inside_digest(), limits.seeds, limits.longer)
        file = cache.file(f"{bed.family} reference {name}", key, partial(fit, name, member))
        references[name] = msgspec.msgpack.decode(file.read_bytes(), type=list[Model])
    return references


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
        self, references: References, listing: Presentation, wanted: Callable[[], bool] = lambda: True
    ) -> dict[str, np.ndarray]:
        """Each reference's scores [seeds, N, K], for as long as they are still wanted."""
        with self._lock:
            return {name: self._score(models, listing) for name, models in references.items() if wanted()}

    def close(self) -> None:
        if self._box:
            self._box.close()
            self._box = None

    def _score(self, models: list[Model] | Trees, listing: Presentation) -> np.ndarray:
        if isinstance(models, Trees):
            return models(listing.features, listing.real())[None]
        if self._box is None or not self._box.is_alive():
            self.close()
            self._box = self._pool.take()
        try:
            reply = self._box.ask(listing.request(models), Scored, self._limits.run_seconds)
        except WorkStopped as stopped:
            raise SandboxError(f"A reference ranker could not be scored. {stopped}") from None
        if isinstance(reply, Refused):
            raise SandboxError(f"A reference ranker could not be scored. {reply.reason}")
        return np.nan_to_num(listing.read(reply))
