"""The pointwise control and the reference pool: trained once a bed, as candidates are, and then cached."""

import threading
from collections.abc import Callable
from functools import partial

import msgspec
import numpy as np

from beds.bed import REFERENCES, Bed
from beds.cache import Cache
from graders.execution.executor import SandboxExecutor
from graders.execution.presentation import Presentation
from graders.execution.sealed_trainer import Run, TrainingSet
from graders.intake.source import RankerSource, load_source
from graders.limits import Limits
from resolvent.errors import Rejection, SandboxError, WorkStopped
from sandbox.box import Sandbox
from sandbox.environment import inside_digest
from sandbox.messages import Model, Refused, Scored
from sandbox.pool import WarmPool

CONTROL = "pointwise"

References = dict[str, list[Model]]


def train_references(
    bed: Bed, training: TrainingSet, cache: Cache, executor: SandboxExecutor, limits: Limits
) -> References:
    def fit(name: str, member: RankerSource) -> bytes:
        try:
            run = Run(member, bed, training, list(range(limits.seeds)), executor, limits)
            return msgspec.msgpack.encode(run.fit(budgeted=not bed.hindsight))  # an operator may set any budget
        except Rejection as rejection:
            raise SandboxError(f"The reference ranker {name} could not be trained. {rejection}") from None

    references = {}
    for folder in dict.fromkeys(REFERENCES / entry for entry in (CONTROL, *bed.terms.pool)):  # or an absolute path
        name, member = folder.name, load_source(folder)
        key = (bed.cache_key, member.digest, inside_digest(), limits.seeds)
        file = cache.file(f"{bed.family} reference {name}", key, partial(fit, name, member))
        references[name] = msgspec.msgpack.decode(file.read_bytes(), type=list[Model])
    return references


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

    def _score(self, models: list[Model], listing: Presentation) -> np.ndarray:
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
