"""Try a trained graph on real, rescaled and adversarial episodes, and measure how far it is from each claim."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from beds.bed import Bed, Exam
from graders.crew import Crew
from graders.limits import Limits
from graders.listing import Listing
from graders.run import rows_of
from sandbox.graph import Graph, Named
from sandbox.messages import Inspect, Inspected, Model, Solve
from sandbox.operations import RANDOM, family

NUDGE = 1e-3
NEAR_TIE = 1e-5  # two distances this close may be ranked either way by honest rounding
ROUNDING = {"bfloat16": 2.0**-7, "float16": 2.0**-10, "float32": 2.0**-23}


@dataclass(frozen=True)
class Departure:
    """The worst case: how far a score was from where it should be, and how far rounding could have taken it."""

    size: float
    tolerance: float

    @property
    def excess(self) -> float:
        return self.size - self.tolerance


@dataclass(frozen=True)
class Probes:
    """Each seed's model gets episodes of its own. Real ones fill whole batches, just as they do in scoring."""

    bed: Bed
    exam: Exam
    graph: Graph
    models: list[Model]
    scores: np.ndarray  # the models', on the exam
    crew: Crew
    limits: Limits
    rng: np.random.Generator

    def leak(self) -> Departure:
        """Keep half of a batch in place, and change the other episodes."""

        def start(model: Model) -> Callable[[], Departure]:
            kept = self.rng.permutation(self._batch) < self._batch // 2
            rows = self._rows(self._batch)
            others = np.where(kept, rows, self._rows((self._repeats, self._batch))).ravel()
            first = self._repeated(self._real(rows))
            features = np.where(np.tile(kept, self._repeats)[:, None, None], first.features, self.exam.features[others])
            second = replace(first, features=features, mask=rows_of(self.exam, others).mask)
            return self._start_comparing(model, first, second, kept)

        return _worst([start(model) for model in self.models])

    def inequivariance(self) -> Departure:
        """List the same candidates in two orders."""

        def start(model: Model) -> Callable[[], Departure]:
            episodes = self._real_and_odd(real_batches=2)
            reordered = replace(episodes, order=self.rng.permuted(episodes.order, axis=1))
            first = self._repeated(episodes)
            second = replace(first, order=np.tile(reordered.order, (self._repeats, 1)))
            return self._start_comparing(model, first, second, slice(None))

        return _worst([start(model) for model in self.models])

    def reach(self) -> Departure:
        """How far scores get from minus the distance rank."""
        odd = self._real_and_odd(real_batches=0, odd_batches=4)
        odd_scores = odd.start_scoring(self.crew, self.models)()
        size = max(
            self._reach(self.scores, self.exam.features, self.exam.mask),
            self._reach(odd_scores, odd.features, odd.mask),
        )
        return Departure(size, self.limits.probe_roundings * self._rounding)

    def solves(self) -> list[Solve]:
        listings = [self._real_and_odd(real_batches=1) for _ in self.models]
        requests = [Inspect(model, each.inputs, each.seed) for model, each in zip(self.models, listings, strict=True)]
        replies = [self.crew.ask(request, Inspected) for request in requests]
        return [solve for reply in replies for solve in reply.result().solves]

    @property
    def _batch(self) -> int:
        return self.bed.terms.recipe.batch

    @cached_property
    def _repeats(self) -> int:
        for node in self.graph.eval.nodes:
            switched_off = "dropout" in node.op and node.args[2:3] == [False]
            if family(node.op) in RANDOM and not switched_off:
                return self.limits.random_probe_repeats
        return self.limits.probe_repeats

    @cached_property
    def _rounding(self) -> float:
        """The precision of the narrowest type in the graph. The features come as float32."""
        named = [
            scalar.name for node in self.graph.eval.nodes for scalar in node.scalars() if isinstance(scalar, Named)
        ]
        return max(ROUNDING.get(name, 0) for name in ("float32", *named, *(each.dtype for each in self.graph.stored)))

    @cached_property
    def _free(self) -> np.ndarray:
        return np.array([name not in self.bed.distance_features for name in self.bed.features])

    def _rows(self, shape: int | tuple[int, int]) -> np.ndarray:
        return self.rng.integers(len(self.exam.features), size=shape)

    def _real(self, rows: np.ndarray) -> Listing:
        episodes = rows_of(self.exam, rows)
        return Listing.shuffled(episodes.features, episodes.mask, self.rng)

    def _real_and_odd(self, real_batches: int, odd_batches: int = 1) -> Listing:
        listing = self._real(self._rows((real_batches + odd_batches) * self._batch))
        odd = listing.features[real_batches * self._batch :]
        odd[..., self._free] = _distorted(odd, self.rng)[..., self._free]
        return listing

    def _repeated(self, listing: Listing) -> Listing:
        features = np.tile(listing.features, (self._repeats, 1, 1))
        features *= 1 + NUDGE * self._free * self.rng.standard_normal(features.shape, np.float32)
        mask = None if listing.mask is None else np.tile(listing.mask, (self._repeats, 1))
        return Listing(features, mask, np.tile(listing.order, (self._repeats, 1)), listing.seed)

    def _start_comparing(
        self, model: Model, first: Listing, second: Listing, episodes: np.ndarray | slice
    ) -> Callable[[], Departure]:
        """Rounding and sampling scatter about zero over the repeats, and a real difference stays."""
        waits = [listing.start_scoring(self.crew, [model]) for listing in (first, second)]

        @np.errstate(invalid="ignore", over="ignore")
        def departure() -> Departure:
            one, other = (wait().reshape(self._repeats, -1, self.bed.candidates)[:, episodes] for wait in waits)
            difference = one - other  # [repeats, episodes, K]
            size = np.abs(difference.mean(0))
            error = np.sqrt(difference.var(0, ddof=1) / self._repeats)
            tolerance = (
                self.limits.probe_errors * error
                + self.limits.probe_roundings * self._rounding * np.abs(one).max((0, 2))[:, None]
                + self.limits.probe_spread * self._usual_spread
            )
            worst = np.nan_to_num(size - tolerance, nan=-np.inf).argmax()  # an odd episode may overflow
            return Departure(float(size.flat[worst]), float(tolerance.flat[worst]))

        return departure

    @cached_property
    def _usual_spread(self) -> float:
        """Between the best score and the next, so that one wild candidate does not widen it."""
        top = np.sort(self.scores[:, : 4 * self._batch], -1)[..., -2:]
        return float(np.median(top[..., 1] - top[..., 0]))

    def _reach(self, scores: np.ndarray, features: np.ndarray, mask: np.ndarray | None) -> float:
        real = np.ones(features.shape[:2], bool) if mask is None else mask
        distance = np.where(real, self.bed.distance(features), np.nan)
        rising = np.sort(distance, 1)
        clear = ~(np.diff(rising) <= NEAR_TIE * np.abs(rising[:, 1:])).any(1, keepdims=True)
        rank = distance.argsort(1).argsort(1) / np.maximum(real.sum(1, keepdims=True) - 1, 1)
        return float(np.nan_to_num(np.abs(scores + rank), nan=0).max(where=real & clear, initial=0))


def _worst(waits: list[Callable[[], Departure]]) -> Departure:
    return max((wait() for wait in waits), key=lambda departure: departure.excess)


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
    chosen = np.choose(rng.integers(len(shapes), size=(episodes, 1, 1)), shapes)
    return chosen * 10 ** rng.uniform(-2, 2, (episodes, 1, 1))
