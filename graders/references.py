"""The pointwise control and the reference pool: trained once a bed, as candidates are, and then cached."""

import threading
from collections.abc import Callable
from functools import partial

import msgspec
import numpy as np

from beds.bed import REFERENCES, Bed
from beds.cache import Cache
from graders.candidate import Candidate, load_candidate
from graders.crew import Crew
from graders.limits import Limits
from graders.listing import Listing
from graders.run import Run, TrainingSet
from graders.verdict import Rejection
from sandbox.box import Box, SandboxError, Stopped
from sandbox.environment import inside_digest
from sandbox.messages import Model, Refused, Scored
from sandbox.supply import Supply

CONTROL = "pointwise"

References = dict[str, list[Model]]


def train_references(bed: Bed, training: TrainingSet, cache: Cache, crew: Crew, limits: Limits) -> References:
    def fit(name: str, member: Candidate) -> bytes:
        try:
            run = Run(member, bed, training, list(range(limits.seeds)), crew, limits)
            return msgspec.msgpack.encode(run.fit(budgeted=not bed.hindsight))  # an operator may set any budget
        except Rejection as rejection:
            raise SandboxError(f"The reference ranker {name} could not be trained. {rejection}") from None

    references = {}
    for folder in dict.fromkeys(REFERENCES / entry for entry in (CONTROL, *bed.terms.pool)):  # or an absolute path
        name, member = folder.name, load_candidate(folder)
        key = (bed.cache_key, member.digest, inside_digest(), limits.seeds)
        file = cache.file(f"{bed.family} reference {name}", key, partial(fit, name, member))
        references[name] = msgspec.msgpack.decode(file.read_bytes(), type=list[Model])
    return references


class Referee:
    """Scores the references, in a lasting sandbox that no submission's code or graph ever enters."""

    def __init__(self, supply: Supply, limits: Limits) -> None:
        self._supply, self._limits = supply, limits
        self._box: Box | None = None
        self._lock = threading.Lock()

    @property
    def has_box(self) -> bool:
        return self._box is not None

    def score(
        self, references: References, listing: Listing, wanted: Callable[[], bool] = lambda: True
    ) -> dict[str, np.ndarray]:
        """Each reference's scores [seeds, N, K], for as long as they are still wanted."""
        with self._lock:
            return {name: self._score(models, listing) for name, models in references.items() if wanted()}

    def close(self) -> None:
        if self._box:
            self._box.close()
            self._box = None

    def _score(self, models: list[Model], listing: Listing) -> np.ndarray:
        if self._box is None or not self._box.is_alive():
            self.close()
            self._box = self._supply.take()
        try:
            reply = self._box.ask(listing.request(models), Scored, self._limits.run_seconds)
        except Stopped as stopped:
            raise SandboxError(f"A reference ranker could not be scored. {stopped}") from None
        if isinstance(reply, Refused):
            raise SandboxError(f"A reference ranker could not be scored. {reply.reason}")
        return np.nan_to_num(listing.read(reply))
