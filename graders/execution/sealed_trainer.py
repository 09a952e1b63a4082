"""One candidate on one bed, from its source to trained graphs. Candidates and reference rankers both go this way."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from beds.bed import Bed, Episodes
from graders.execution.executor import SandboxExecutor
from graders.intake.source import RankerSource
from graders.limits import Limits
from resolvent.errors import BadGraph, Rejection
from sandbox.audit import Tally, check_tensors, read_graph, tally
from sandbox.graph import Graph
from sandbox.messages import (
    Array,
    Budget,
    Hold,
    Inputs,
    Model,
    Seal,
    Survey,
    Surveyed,
    Train,
    Trained,
)


@dataclass(frozen=True)
class TrainingSet:
    episodes: Episodes

    @cached_property
    def features(self) -> Hold:
        return Hold(Inputs.of(self.episodes.features, self.episodes.mask))

    @cached_property
    def reversed_values(self) -> np.ndarray:
        """In each episode, the best candidate gets the worst one's label, the second best the second worst's, ..."""
        values, mask = self.episodes.expected, self.episodes.mask
        real = np.ones(values.shape, bool) if mask is None else mask
        rising, falling = (np.where(real, sign * values, np.inf).argsort(1, kind="stable") for sign in (1, -1))
        reversed_values = np.empty_like(values)
        np.put_along_axis(reversed_values, rising, np.take_along_axis(values, falling, 1), 1)
        return reversed_values


@dataclass(frozen=True)
class SealedRanker:
    graph: Graph
    tally: Tally
    untrained: list[Model]  # one for each seed


@dataclass(frozen=True)
class Run:
    candidate: RankerSource
    bed: Bed
    training: TrainingSet
    seeds: list[int]
    executor: SandboxExecutor
    limits: Limits

    @property
    def budget(self) -> Budget:
        terms = self.bed.terms
        return Budget(round(terms.numbers * (1 + self.limits.numbers_slack)), terms.flops, self.limits.operations)

    def seal(self, tripwire: bool = True, compare: bool = True, stop_early: bool = True) -> SealedRanker:
        """Raises `Rejection`, for `isolation`, `seal` or `budget`."""
        bed, recipe = self.bed, self.bed.terms.recipe
        spec = {
            "K": bed.candidates,
            "F": len(bed.features),
            "param_budget": bed.terms.numbers,
            "features": list(bed.features),
            "settings": bed.settings,
        }
        request = Seal(self.candidate.sources, self.candidate.entry, spec, self.seeds, recipe.batch, recipe.steps)
        budget = self.budget if stop_early else None
        sealed = self.executor.seal(
            replace(request, padded=bed.padded, tripwire=tripwire, compare=compare, budget=budget)
        )
        try:
            graph = read_graph(sealed.graph)
            if len(sealed.tensors) != len(self.seeds):
                raise BadGraph("it does not have one set of tensors for each seed")
            for tensors in sealed.tensors:
                check_tensors(graph, tensors)
        except BadGraph as error:
            raise Rejection("seal", "bad_graph", f"The graph that left the sandbox is refused: {error}.") from None

        # The shapes come from our own program, in a sandbox that the candidate's Python never entered.
        models = [Model(sealed.graph, tensors, recipe.batch) for tensors in sealed.tensors]
        sample = rows_of(self.training.episodes, np.arange(recipe.batch) % len(self.training.episodes.features))
        shapes = self.executor.ask(Survey(models[0], Inputs.of(sample.features, sample.mask)), Surveyed).result().shapes
        sizes = [node.size for node in shapes[0]], [node.size for node in shapes[1]]
        untrained = [replace(model, sizes=sizes) for model in models]
        return SealedRanker(graph, tally(graph, shapes, recipe.batch), untrained)

    def train(self, model: Model, seed: int, values: np.ndarray) -> Future[Trained]:
        recipe = self.bed.terms.recipe
        rate = self.candidate.manifest.learning_rate or recipe.learning_rate
        request = Train(model, Array.of(values), self.bed.objective, recipe.steps, rate, seed)
        request = replace(request, weight_decay=recipe.weight_decay, emphasis=recipe.emphasis)
        return self.executor.train(self.training.features, request)

    def train_seeds(self, untrained: list[Model]) -> list[Future[Trained]]:
        labels = self.training.episodes.expected
        return [self.train(model, seed, labels) for model, seed in zip(untrained, self.seeds, strict=True)]

    def fit(self, budgeted: bool = True) -> list[Model]:
        """Seal and train, with no stage in between."""
        untrained = self.seal(stop_early=budgeted).untrained
        return with_weights(untrained, [each.result() for each in self.train_seeds(untrained)])


def with_weights(models: Sequence[Model], trained: Sequence[Trained]) -> list[Model]:
    return [replace(model, tensors=each.tensors) for model, each in zip(models, trained, strict=True)]


def rows_of(episodes: Episodes, rows: np.ndarray) -> Episodes:
    mask = None if episodes.mask is None else episodes.mask[rows]
    return Episodes(features=episodes.features[rows], expected=episodes.expected[rows], mask=mask)
