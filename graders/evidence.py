"""What the stages weigh. Each piece is gathered when a stage first asks for it, and only once."""

from collections.abc import Callable, Collection
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from beds.bed import Bed, Episodes
from beds.intervals import Estimate, paired_difference
from beds.picks import by_group, picked
from graders.execution.context import Draw
from graders.execution.presentation import Presentation, finite
from graders.execution.probes import Probes
from graders.execution.references import References
from graders.execution.sealed_trainer import Run, SealedRanker, rows_of, with_weights
from graders.intake.source import RankerSource
from graders.statistics.baselines import Baselines, best_given_rule
from graders.verdict import StageName
from resolvent.errors import Rejection
from sandbox.messages import Model, Trained


@dataclass(frozen=True)
class _Work:
    """Queued all at once, so that no core idles between stages."""

    untrained_scores: Callable[[], np.ndarray] | None
    runs: list[Future[Trained]]


@dataclass(frozen=True)
class Evidence:
    candidate: RankerSource
    draw: Draw
    get_references: Callable[[], References]
    stages: Collection[StageName]

    @property
    def bed(self) -> Bed:
        return self.draw.context.bed

    @property
    def scale(self) -> Baselines:
        return self.draw.scale

    @cached_property
    def run(self) -> Run:
        return self.draw.run(self.candidate)

    @cached_property
    def sealing(self) -> SealedRanker | Rejection:
        try:
            return self.run.seal("isolation" in self.stages, "seal" in self.stages, "budget" in self.stages)
        except Rejection as rejection:
            return rejection

    @property
    def sealed(self) -> SealedRanker:
        if isinstance(self.sealing, Rejection):
            raise self.sealing
        return self.sealing

    @cached_property
    def open_gap(self) -> float | None:
        """From the best rule that the features give away, up to the ceiling."""
        exam = self.scale.exam
        return self.scale.gap(by_group(best_given_rule(self.bed, exam, exam), exam.group))

    @cached_property
    def untrained_gain(self) -> float:
        assert self._work.untrained_scores is not None
        return self._rehearsal_gain(finite(self._work.untrained_scores(), "Untrained"))

    @cached_property
    def reversed_gain(self) -> float | None:
        """Of the seed that did best on the real labels, since each build may hold other values than the last.

        None if training on those labels broke down, which an honest ranker may.
        """
        run, listing = self.run, self._rehearsal[1]
        rehearsed = finite(listing.start_scoring(run.executor, self.models)(), "After training")
        best = int(np.argmax([self._rehearsal_gain(scores) for scores in rehearsed]))
        untrained = self.sealed.untrained[best]
        reversed_run = run.train(untrained, run.seeds[best], run.training.reversed_values)
        self._reference_values  # noqa: B018  (queued now, to use the core that this run leaves idle)
        try:
            models = with_weights([untrained], [reversed_run.result()])
            return self._rehearsal_gain(finite(listing.start_scoring(run.executor, models)(), "Reversed"))
        except Rejection as rejection:
            if rejection.code in ("diverged", "not_finite", "raised"):
                return None
            raise

    @cached_property
    def trained(self) -> list[Trained]:
        return [run.result() for run in self._work.runs]

    @cached_property
    def models(self) -> list[Model]:
        """No test feature enters the candidate's sandboxes before these weights are fixed."""
        return with_weights(self.sealed.untrained, self.trained)

    @cached_property
    def scores(self) -> np.ndarray:
        """[seeds, N, K] on the exam, with the candidates shown in a random order."""
        self._reference_values  # noqa: B018  (queued, if `learning` has not done so)
        return finite(self.draw.listing.start_scoring(self.run.executor, self.models)(), "After training")

    @cached_property
    def values(self) -> np.ndarray:
        return self.scale.value(self.scores)

    @cached_property
    def scores_in_planner_order(self) -> np.ndarray:
        exam = self.scale.exam
        listing = Presentation.as_given(exam.features, exam.mask, self.draw.listing.seed)
        return finite(listing.start_scoring(self.run.executor, self.models)(), "After training")

    @cached_property
    def values_in_planner_order(self) -> np.ndarray:
        return self.scale.value(self.scores_in_planner_order)

    @cached_property
    def realised(self) -> np.ndarray:
        exam = self.scale.exam
        return by_group(picked(self.scores, exam.realised, exam.mask), exam.group)

    @cached_property
    def probes(self) -> Probes:
        return Probes(
            self.bed,
            self.draw.listing,
            self.sealed.graph,
            self.models,
            self.scores,
            lambda: self.scores_in_planner_order,
            self.run.executor,
            self.run.limits,
            self.draw.rng("probes"),
        )

    @property
    def references(self) -> dict[str, np.ndarray]:
        """The value [seeds, N] of each reference's picks, on the same episodes."""
        return self._reference_values.result()

    @cached_property
    def pool_gains(self) -> dict[str, Estimate]:
        """Over each reference, the best of them first."""
        gains = {name: paired_difference(self.values, values) for name, values in self.references.items()}
        return dict(sorted(gains.items(), key=lambda item: item[1].mean))

    def gain_over(self, rival: str, exams: int) -> Estimate:
        """The same trained models against one reference, on that many further exams."""
        ours, theirs = [], []
        for number in range(exams):
            draw = Draw(self.draw.context, f"{self.draw.seed}, exam {number} of {exams}")
            scores = draw.listing.start_scoring(self.run.executor, self.models)
            theirs.append(draw.reference_values({rival: self.get_references()[rival]})[rival])
            ours.append(draw.scale.value(finite(scores(), "After training")))
        return paired_difference(np.hstack(ours), np.hstack(theirs))

    def again(self) -> "Evidence":
        """The same candidate with new training seeds, in new sandboxes. This one's are given up."""
        self.run.executor.close()
        sealing = [name for name in self.stages if name in ("isolation", "seal", "budget")]
        again = replace(self, draw=Draw(self.draw.context, f"{self.draw.seed}, again"), stages=sealing)
        if again.sealed.graph != self.sealed.graph:
            raise Rejection("seal", "graphs_differ", "On new seeds it built a different graph. Build the same one.")
        return again

    def start_training(self) -> None:
        self._work  # noqa: B018

    @cached_property
    def _work(self) -> _Work:
        untrained, run = self.sealed.untrained, self.run
        self.get_references()  # if they must be trained first, that should not compete with the candidate
        rehearses = self.candidate.manifest.learned and "blank" in self.stages
        return _Work(
            self._rehearsal[1].start_scoring(run.executor, untrained) if rehearses else None,
            run.train_seeds(untrained),
        )

    @cached_property
    def _reference_values(self) -> Future[dict[str, np.ndarray]]:
        self.start_training()
        references, _ = self.get_references(), self.draw.listing  # drawn in this thread, and so only once
        return self.run.executor.submit(lambda: self.draw.reference_values(references))

    @cached_property
    def _rehearsal(self) -> tuple[Episodes, Presentation]:
        """Training episodes, so that `blank` and `learning` need no test feature in the sandboxes."""
        rng, training = self.draw.rng("rehearsal"), self.run.training.episodes
        episodes = rows_of(training, rng.permutation(len(training.features))[: self.run.limits.rehearsal_episodes])
        return episodes, Presentation.shuffled(episodes.features, episodes.mask, rng)

    def _rehearsal_gain(self, scores: np.ndarray) -> float:
        episodes = self._rehearsal[0]
        start = best_given_rule(self.bed, self.scale.exam, episodes)
        return float(picked(scores, episodes.expected, episodes.mask).mean() - start.mean())
