"""The trainer of sealed submissions: trace the module into a graph, and train the graph with our own loop."""

import math
from collections.abc import Callable, Collection
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import safetensors
from msgspec.structs import replace

from graders.execution.executor import SandboxExecutor
from graders.execution.presentation import Presentation
from graders.execution.trainer import BREAKDOWNS, Build, Fitted, Trainer, WaitForScores, spec_for
from graders.verdict import Training
from resolvent.convergence import Schedule, most_steps, settle
from resolvent.errors import BadGraph, Rejection
from sandbox.audit import Tally, check_tensors, read_graph, tally
from sandbox.graph import Graph
from sandbox.messages import Array, Budget, Inputs, Model, Seal, Survey, Surveyed, Train, Trained

if TYPE_CHECKING:
    from graders.execution.context import Draw

AS_OPEN = """

Or submit it as open, untraced and trained by our loop. In manifest.json set "kind": "open" and remove any "claims", \
and end the entry file with:

    from resolvent.open_submission import fit_module, score_module as score

    def fit(train, spec):
        return fit_module(build(spec), train, spec)"""


@dataclass(frozen=True)
class GraphRankers:
    """One graph, with a set of tensors for each seed, and the sandboxes that run it."""

    graph: Graph
    models: list[Model]
    executor: SandboxExecutor

    def start_scoring(self, presentation: Presentation) -> WaitForScores:
        return presentation.start_scoring(self.executor, self.models)

    def of_seed(self, seed: int) -> "GraphRankers":
        return GraphRankers(self.graph, [self.models[seed]], self.executor)


class SealedTrainer(Trainer):
    """Submissions and reference rankers are both trained by this."""

    _untrained: GraphRankers
    _schedule: Schedule  # of the fitted rankers

    def build(self, stages: Collection[str]) -> Build:
        bed, limits = self.context.bed, self.context.limits
        spec, recipe = spec_for(self.submission, bed), bed.terms.recipe
        budget = Budget(round(bed.terms.numbers * (1 + limits.numbers_slack)), bed.terms.flops, limits.operations)
        request = Seal(
            self.submission.sources,
            self.submission.entry,
            spec,
            self.seeds,
            recipe.batch,
            most_steps(recipe, limits.longer),
            padded=bed.padded,
            tripwire="isolation" in stages,
            compare="seal" in stages,
            budget=budget if "budget" in stages else None,
        )
        try:
            counted = self._survey(*self._seal(request))
        except Rejection as rejection:
            return Build(spec, self.seeds, budget, self.executor.log, refusal=rejection)
        return Build(spec, self.seeds, budget, self.executor.log, counted)

    def untrained(self) -> GraphRankers:
        return self._untrained

    def start_fit(self) -> Callable[[], Fitted]:
        recipe, labels = self.context.bed.terms.recipe, self.context.training.episodes.expected
        first = Schedule(recipe.steps, self.submission.manifest.learning_rate or recipe.learning_rate)
        runs = [self._train(seed, labels, first) for seed in range(len(self.seeds))]

        def run_all(wanted: list[tuple[int, Schedule]]) -> list[Trained | None]:
            queued = [self._train(seed, labels, schedule) for seed, schedule in wanted]
            return [_unless_broken_down(run) for run in queued]

        def wait() -> Fitted:
            settled = settle(recipe, first, [run.result() for run in runs], run_all, self.context.limits.longer)
            trained, before, self._schedule = settled.runs, self._untrained.models, settled.schedule
            after = [replace(model, tensors=each.tensors) for model, each in zip(before, trained, strict=True)]
            return Fitted(
                GraphRankers(self._untrained.graph, after, self.executor),
                weights=trained[0].state_dict,
                losses=np.mean([each.losses for each in trained], 0),
                changed_numbers=max(map(_changed_numbers, before, after)),
                training=Training(
                    steps=settled.schedule.steps,
                    learning_rate=settled.schedule.learning_rate,
                    usual_steps=recipe.steps,
                    capped=settled.capped,
                ),
            )

        return wait

    def start_reversed_fit(self, seed: int) -> Callable[[], GraphRankers]:
        # It repeats the fitted rankers' schedule, or a rule could wait for a step or a rate that this run never meets.
        run = self._train(seed, self.context.training.reversed_values, self._schedule)
        graph, model = self._untrained.graph, self._untrained.models[seed]
        return lambda: GraphRankers(graph, [replace(model, tensors=run.result().tensors)], self.executor)

    def refit(self, draw: "Draw", stages: Collection[str]) -> Fitted:
        self.executor.close()
        again = SealedTrainer(self.submission, draw, self.context.new_executor())
        if refusal := again.build(stages).refusal:
            raise refusal
        if again._untrained.graph != self._untrained.graph:
            raise Rejection("seal", "graphs_differ", "On new seeds it built a different graph. Build the same one.")
        return again.start_fit()()

    def _seal(self, request: Seal) -> tuple[Graph, list[Model]]:
        """Run the submission's Python, in a sandbox that is given no episode, and check the graph that it returns."""
        try:
            sealed = self.executor.seal(request)
            graph = read_graph(sealed.graph)
            if len(sealed.tensors) != len(self.seeds):
                raise BadGraph("it does not have one set of tensors for each seed")
            for tensors in sealed.tensors:
                check_tensors(graph, tensors)
        except BadGraph as error:
            reason = f"The graph that left the sandbox is refused: {error}."
            raise Rejection("seal", "bad_graph", reason, data_free=True) from None
        except Rejection as rejection:
            reason = rejection.reason + (AS_OPEN if _would_run_as_open(rejection) else "")
            raise Rejection(rejection.stage, rejection.code, reason, data_free=True) from None
        return graph, [Model(sealed.graph, tensors, request.batch) for tensors in sealed.tensors]

    def _survey(self, graph: Graph, models: list[Model]) -> Tally:
        """Count the graph's cost from shapes that our own program sees, in a sandbox that runs no submitted Python."""
        training, batch = self.context.training, models[0].batch
        sample = training.rows(np.arange(batch) % len(training.episodes.features))
        shapes = self.executor.ask(Survey(models[0], Inputs.of(sample.features, sample.mask)), Surveyed).result().shapes
        sizes = [node.size for node in shapes[0]], [node.size for node in shapes[1]]
        self._untrained = GraphRankers(graph, [replace(model, sizes=sizes) for model in models], self.executor)
        return tally(graph, shapes, batch)

    def _train(self, seed: int, values: np.ndarray, schedule: Schedule) -> Future[Trained]:
        bed = self.context.bed
        recipe = bed.terms.recipe
        request = Train(
            self._untrained.models[seed],
            Array.of(values),
            Array.of(self.context.training.held_back),
            bed.objective,
            schedule,
            recipe.steps,
            self.seeds[seed],
            weight_decay=recipe.weight_decay,
            emphasis=recipe.emphasis,
        )
        return self.executor.train(self.context.training.features, request)


def _would_run_as_open(rejection: Rejection) -> bool:
    """Whether only sealing stands in the way, or an import, and not a mistake that any run of the module would meet."""
    if rejection.stage == "seal":
        return rejection.code not in ("bad_scores", "no_mask", "not_finite", "raised", "bad_reply")
    return rejection.code == "raised" and "ModuleNotFoundError" in rejection.reason


def _unless_broken_down(run: Future[Trained]) -> Trained | None:
    """A ranker that trains well by its own schedule is not at fault if a schedule of our choosing breaks it."""
    try:
        return run.result()
    except Rejection as rejection:
        if rejection.code in BREAKDOWNS:
            return None
        raise


def _changed_numbers(before: Model, after: Model) -> int:
    old, new = (dict(safetensors.deserialize(model.tensors)) for model in (before, after))
    changed = 0
    for name, tensor in old.items():
        if count := math.prod(tensor["shape"]):
            was, now = (np.frombuffer(each["data"], np.uint8).reshape(count, -1) for each in (tensor, new[name]))
            changed += int((was != now).any(1).sum())
    return changed
