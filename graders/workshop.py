"""All that one job draws on: its bed, its secret seed, and its sandboxes."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from beds.bed import Bed
from beds.cache import Cache
from graders.candidate import Candidate
from graders.crew import Crew
from graders.limits import Limits
from graders.listing import Listing
from graders.references import Referee, References
from graders.run import Run, TrainingSet
from graders.scoring import Scale
from sandbox.box import Interrupted
from sandbox.supply import Supply


@dataclass
class Workshop:
    bed: Bed
    cache: Cache
    training: TrainingSet
    supply: Supply
    referee: Referee
    trainers: int
    limits: Limits
    closed: bool = False
    _crews: list[Crew] = field(default_factory=list)

    def hire(self) -> Crew:
        self._crews.append(crew := Crew(self.supply, self.trainers, self.limits))
        if self.closed:
            raise Interrupted
        return crew

    def close(self) -> None:
        """Any thread may call this, to end the job."""
        self.closed = True
        for crew in self._crews:
            crew.dismiss()


@dataclass(frozen=True)
class Draw:
    """Test episodes and training seeds. Each purpose has a stream of its own, and none tells of another."""

    workshop: Workshop
    seed: str

    def rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng(int.from_bytes(hashlib.sha256(repr((self.seed, purpose)).encode()).digest()))

    def run(self, candidate: Candidate, purpose: str = "training") -> Run:
        shop = self.workshop
        seeds = self.rng(purpose).integers(2**31, size=shop.limits.seeds).tolist()
        return Run(candidate, shop.bed, shop.training, seeds, shop.hire(), shop.limits)

    @cached_property
    def scale(self) -> Scale:
        bed, shop = self.workshop.bed, self.workshop
        return Scale(bed, bed.draw_exam(bed.terms.test_episodes, self.rng("exam"), shop.cache), shop.limits)

    @cached_property
    def listing(self) -> Listing:
        return Listing.shuffled(self.scale.exam.features, self.scale.exam.mask, self.rng("order"))

    def reference_values(self, references: References) -> dict[str, np.ndarray]:
        """The value [seeds, N] of each reference's picks."""
        scores = self.workshop.referee.score(references, self.listing, wanted=lambda: not self.workshop.closed)
        if self.workshop.closed:
            raise Interrupted
        return {name: self.scale.value(each) for name, each in scores.items()}
