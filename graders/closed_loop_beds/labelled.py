"""A closed-loop bed's recorded decisions, as a bed on which rankers are trained and probed like on any log."""

from functools import cache
from pathlib import Path
from typing import ClassVar

import numpy as np

from beds.bed import Bed, Episodes, Exam, Floats
from beds.cache import Cache
from beds.closed_loop import ClosedLoopBed
from resolvent._source import source_digest

ROOT = Path(__file__).parents[2]
LABELLING_CODE = (
    *("graders/closed_loop/**/*.py", "graders/closed_loop_beds/*.py"),
    *("resolvent/features.py", "resolvent/reranker.py", "resolvent/value.py"),
)


class LabelledBed(Bed):
    """It has the name and digest of its `source`, but its values are the labels: minus the cost still to come."""

    source: ClassVar[ClosedLoopBed]
    evaluation: ClassVar = ClosedLoopBed.evaluation
    objective: ClassVar = "cost"
    hindsight: ClassVar = True
    distance_features: ClassVar = ClosedLoopBed.distance_features

    @property
    def candidates(self) -> int:
        return self.source.candidates

    @property
    def features(self) -> tuple[str, ...]:
        return self.source.features

    @property
    def settings(self) -> dict[str, float]:
        return self.source.settings

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def digest(self) -> str:
        return self.source.digest

    @property
    def cache_key(self) -> tuple[str, str]:
        return preparation_key(self.source)

    def distance(self, features: Floats) -> Floats:
        return self.source.distance(features)

    def draw_training(self, count: int, rng: np.random.Generator, cache: Cache) -> Episodes:
        from graders.closed_loop_beds.preparation import decisions

        return Episodes(**decisions(self.source, count, cache, is_held_out=False))

    def draw_exam(self, count: int, rng: np.random.Generator, cache: Cache) -> Exam:
        """Return all the held-out decisions, whatever `count` and `rng` are. No score rests on them."""
        from graders.closed_loop_beds.preparation import decisions

        bed = self.source
        size = bed.preparation.held_out_decisions
        arrays = cache.arrays(
            f"{bed.family} held-out set", self.cache_key, lambda: decisions(bed, size, cache, is_held_out=True)
        )
        values = arrays["expected"]
        return Exam(realised=values, cost=-values, bayes_pick=values.argmax(1), **arrays)


def labelled(bed: Bed) -> Bed:
    """Return the bed that holds the training set of `bed`, which is `bed` itself unless it is judged in closed loop."""
    if not isinstance(bed, ClosedLoopBed):
        return bed
    played = bed

    class Labelled(LabelledBed):
        source: ClassVar = played
        family: ClassVar = played.family
        version: ClassVar = played.version
        summary: ClassVar = played.summary
        terms: ClassVar = played.terms
        private: ClassVar = played.private

    return Labelled()


def preparation_key(bed: ClosedLoopBed) -> tuple[str, str]:
    """Return the key of the bed's cached files, which also depend on the code that learns and records the labels."""
    digest, code = bed.cache_key
    return digest, f"{code} {bed.preparation} {bed.batch} {_labelling_digest()}"


@cache
def _labelling_digest() -> str:
    return source_digest([file for pattern in LABELLING_CODE for file in sorted(ROOT.glob(pattern))])
