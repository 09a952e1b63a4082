"""Try a trained graph on real, rescaled and adversarial episodes, and measure how far it is from each claim."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from msgspec import structs

from beds.bed import Bed
from graders.execution.executor import SandboxExecutor
from graders.execution.presentation import Presentation
from graders.limits import Limits
from graders.statistics.score_difference import Precision, ScoreDifference
from resolvent.errors import Rejection
from sandbox.graph import Graph, Named
from sandbox.messages import Inspect, Inspected, Model, Solve
from sandbox.operations import SOLVES, SPECTRAL, family

LAST_PLACE = {"bfloat16": 2.0**-7, "float16": 2.0**-10, "float32": 2.0**-23, "float64": 2.0**-52}
EVERY = slice(None)

Found = TypeVar("Found")
overflow_is_quiet = np.errstate(all="ignore")  # an odd episode's scores may not be finite, and then prove nothing


@dataclass(frozen=True)
class Probes:
    """The real episodes are the exam itself, so no graph can behave for the probes and not for its score."""

    bed: Bed
    exam: Presentation
    graph: Graph
    models: list[Model]
    scores: np.ndarray  # the models', on the exam
    in_planner_order: Callable[[], np.ndarray]  # the same, with the candidates listed nearest first
    executor: SandboxExecutor
    limits: Limits
    rng: np.random.Generator

    @overflow_is_quiet
    def leak(self) -> float | None:
        """How far a score moves, past all excuse, when half of the episodes in its batch are swapped for others."""
        rows = self._sample
        kept = self.rng.permutation(len(rows)) < len(rows) / 2
        first, second = _rows(self.exam, rows), _rows(self.exam, np.where(kept, rows, rows + len(rows)))
        one, other = self.scores[:, rows[kept]], self._score(second, self.models)[:, kept]
        movement = self._movement(one, other, _real(first)[kept])
        if (size := movement.widespread(self._unsettled_by_chance)) or movement.suspicion.max() <= 1:
            return size
        seed, episode = np.unravel_index(movement.suspicion.argmax(), movement.suspicion.shape)
        batch = rows[rows // self._batch == rows[kept][episode] // self._batch]
        batch = np.resize(batch, self._batch)
        return self._repeated(self.models[seed], _rows(first, batch), _rows(second, batch), kept[batch]).persistent()

    @overflow_is_quiet
    def inequivariance(self) -> float | None:
        """How far a score moves, past all excuse, when the same candidates are listed in another order."""

        def on_odd(odd: Presentation) -> float | None:
            reordered = replace(odd, order=self.rng.permuted(odd.order, axis=1))
            one, other = self._score(odd, self.models), self._score(reordered, self.models)
            return self._confirm_worst(self._movement(one, other, _real(odd)), odd, reordered)

        exam = self.exam
        movement = self._movement(self.scores, self.in_planner_order(), _real(exam))
        return (
            movement.widespread(self._unsettled_by_chance)
            or movement.one_sided()
            or self._confirm_worst(movement, exam, Presentation.as_given(exam.features, exam.mask, exam.seed))
            or self._try_odd(on_odd)
        )

    @overflow_is_quiet
    def reach(self) -> float:
        """How far scores get from minus the distance rank."""
        on_odd = self._try_odd(lambda odd: self._reach(self._score(odd, self.models), odd))
        return max(self._reach(self.scores, self.exam), on_odd or 0)

    @cached_property
    def solves(self) -> list[Solve]:
        """Each solving node of each seed's model. Only real episodes can show that a solve bears on the scores."""

        def inspect(listings: list[Presentation]) -> list[Solve]:
            pairs = zip(self.models, listings, strict=True)
            replies = [self.executor.ask(Inspect(model, each.inputs, each.seed), Inspected) for model, each in pairs]
            return [solve for reply in replies for solve in reply.result().solves]

        real = inspect([_rows(self.exam, self._some_rows(len(self._sample))) for _ in self.models])
        odd = self._try_odd(lambda odd: inspect([odd] * len(self.models))) or []
        return real + [structs.replace(solve, influence=0) for solve in odd if math.isfinite(solve.radius)]

    @cached_property
    def precision(self) -> Precision:
        """The features come as float32, so no graph's arithmetic is finer than that."""
        scalars = (scalar for node in self.graph.eval.nodes for scalar in node.scalars())
        types = {scalar.name for scalar in scalars if isinstance(scalar, Named)}
        inner = max(LAST_PLACE.get(name, 0) for name in ("float32", *types, *(s.dtype for s in self.graph.stored)))
        scores = self.scores[:, self._sample]
        digits = 2 * np.frexp(scores)[0]
        outer = max(unit for unit in LAST_PLACE.values() if unit <= inner and not (digits % unit).any())
        best = np.sort(np.where(_real(self.exam)[self._sample], scores, -np.inf), -1)[..., -2:]
        leads = best[..., 1] - best[..., 0]
        solves = any(family(node.op) in (*SOLVES, *SPECTRAL) for node in self.graph.eval.nodes)
        return Precision(inner, outer, float(np.median(np.where(np.isfinite(leads), leads, 0))), solves)

    @property
    def _batch(self) -> int:
        return self.bed.terms.recipe.batch

    @cached_property
    def _sample(self) -> np.ndarray:
        """The exam's first rows, which are scored in the same batches and with the same random numbers again."""
        return np.arange(min(self.limits.probe_batches * self._batch, len(self.exam.features) // 2))

    def _unsettled_by_chance(self) -> float:
        """The share of episodes whose scores a new random seed visibly moves, for the seed with the most."""
        again = replace(self.exam, seed=int(self.rng.integers(2**31)))
        movement = self._movement(self.scores, self._score(again, self.models), _real(again))
        return float(movement.unsettled.mean(1).max())

    @cached_property
    def _free(self) -> np.ndarray:
        return np.array([name not in self.bed.distance_features for name in self.bed.features])

    def _some_rows(self, count: int) -> np.ndarray:
        return np.resize(self.rng.permutation(len(self.exam.features)), count)

    def _score(self, listing: Presentation, models: list[Model]) -> np.ndarray:
        return listing.start_scoring(self.executor, models)()

    def _movement(self, one: np.ndarray, other: np.ndarray, real: np.ndarray) -> ScoreDifference:
        return ScoreDifference(one, other, real, self.precision, self.limits)

    def _try_odd(self, probe: Callable[[Presentation], Found]) -> Found | None:
        """Honest algebra may refuse a singular or overflowing episode. Then milder ones are tried, and then none."""
        for distort in (_distorted, _rescaled):
            odd = _rows(self.exam, self._some_rows(self.limits.odd_batches * self._batch))
            odd.features[..., self._free] = distort(odd.features, self.rng)[..., self._free]
            try:
                return probe(odd)
            except Rejection as rejection:
                if rejection.code != "raised":
                    raise
        return None

    def _confirm_worst(self, movement: ScoreDifference, first: Presentation, second: Presentation) -> float | None:
        for model, suspicion in zip(self.models, movement.suspicion, strict=True):
            worst = np.argsort(-suspicion)[: min(self.limits.probe_suspects, (suspicion > 1).sum())]
            if len(worst) and (size := self._repeated(model, _rows(first, worst), _rows(second, worst)).persistent()):
                return size
        return None

    def _repeated(
        self, model: Model, first: Presentation, second: Presentation, compared: np.ndarray | slice = EVERY
    ) -> ScoreDifference:
        """Score both listings many times, each time under one small nudge, so that rounding falls differently."""
        repeats, (episodes, candidates, features) = self.limits.probe_repeats, first.features.shape
        size = max(self.limits.probe_nudge, 4 * self.precision.inner) * self._free
        nudge = 1 + size * self.rng.standard_normal((repeats * episodes, candidates, features))
        waits = []
        for listing in (first, second):
            tiled = _rows(listing, np.tile(np.arange(episodes), repeats))
            tiled.features[:] *= nudge
            waits.append(tiled.start_scoring(self.executor, [model]))
        one, other = (wait().reshape(repeats, episodes, candidates)[:, compared] for wait in waits)
        return self._movement(one, other, _real(first)[compared])

    def _reach(self, scores: np.ndarray, listing: Presentation) -> float:
        real = _real(listing)
        least, most = rank_range(np.where(real, self.bed.distance(listing.features), np.nan), self.limits.near_tie)
        last = np.maximum(real.sum(1, keepdims=True) - 1, 1)
        reach = np.maximum(scores + least / last, -scores - most / last)
        return float(np.nan_to_num(reach, nan=0).max(where=real, initial=0))


def rank_range(distance: np.ndarray, near_tie: float) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest rank [N, K] that honest rounding could give. Padding is NaN, and ranks last."""
    order = distance.argsort(1)
    rising, places = np.take_along_axis(distance, order, 1), np.arange(distance.shape[1])
    tied = np.diff(rising) <= near_tie * np.abs(rising[:, 1:])
    least = np.maximum.accumulate(np.where(np.pad(tied, ((0, 0), (1, 0))), 0, places), 1)
    most = np.minimum.accumulate(np.where(np.pad(tied, ((0, 0), (0, 1))), len(places), places)[:, ::-1], 1)[:, ::-1]
    back = order.argsort(1)
    return np.take_along_axis(least, back, 1), np.take_along_axis(most, back, 1)


def _rows(listing: Presentation, rows: np.ndarray) -> Presentation:
    mask = None if listing.mask is None else listing.mask[rows]
    return Presentation(listing.features[rows], mask, listing.order[rows], listing.seed)


def _real(listing: Presentation) -> np.ndarray:
    return np.ones(listing.order.shape, bool) if listing.mask is None else listing.mask


def _rescaled(features: np.ndarray, rng: np.random.Generator, decades: float = 0.5) -> np.ndarray:
    return features * 10 ** rng.uniform(-decades, decades, (len(features), 1, 1))


def _distorted(features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Episodes that no bed would draw: huddled, on a line, with one far out, or heavy-tailed; and all rescaled."""
    episodes, candidates, _ = features.shape
    first, along = features[:, :1], rng.standard_normal((episodes, candidates, 1))
    shapes = [
        features,
        first + 0.02 * features,
        first + along * features[:, 1:2],
        features * np.where(along == along.max(1, keepdims=True), 30, 1),
        features * rng.standard_t(2, features.shape),
    ]
    return _rescaled(np.choose(rng.integers(len(shapes), size=(episodes, 1, 1)), shapes), rng, decades=2)
