"""Offline evaluation: a ranker scores the candidates of test episodes, and the host values its picks."""

from collections.abc import Callable
from functools import partial

import numpy as np

from beds.figures import Interval
from beds.intervals import Estimate, paired_difference
from beds.picks import by_group
from graders.closed_loop_beds.baselines import ClosedLoopBaselines
from graders.execution.context import Draw
from graders.execution.presentation import Presentation, finite
from graders.execution.references import References
from graders.execution.trainer import Fitted, Trainer
from graders.limits import Limits
from graders.measurements import Measurements
from graders.statistics.baselines import Baselines, best_given_rule
from graders.verdict import PairedEpisode
from resolvent.errors import Cancelled

# Measures one fitted submission's gain over a reference, on the given number of new test sets.
MeasureGain = Callable[[int], Estimate]


class OfflineEvaluation:
    """Making one draws the test episodes, on the host. Other kinds of bed subclass it; see `kinds.py`."""

    closed_loop: ClosedLoopBaselines | None = None  # set where values come from played episodes

    def __init__(self, draw: Draw) -> None:
        self.draw, context, exam = draw, draw.context, draw.draw_exam()
        self.baselines = Baselines(context.bed, exam, context.limits)
        self.presentation = Presentation.of_exam(context.bed, exam, draw.rng("order"))

    def open_gap(self) -> float | None:
        """Return the gap from the best rule that the features give away up to the ceiling, or None if there is none."""
        exam = self.baselines.exam
        return self.baselines.gap(by_group(best_given_rule(self.baselines.bed, exam, exam), exam.group))

    def start_scoring(self, fitted: Fitted) -> Callable[[], list[np.ndarray]]:
        """Queue the test episodes, with the candidates in a random order and then as the planner lists them.

        Return a function that waits for both sets of scores [seeds, N, K], and may raise `Rejection`.
        """
        shown = self.presentation, self.presentation.in_planner_order()
        waits = [fitted.rankers.start_scoring(each) for each in shown]
        return lambda: [finite(wait(), "After training") for wait in waits]

    def values(self, fitted: Fitted, scores: np.ndarray) -> np.ndarray:
        """Return the value [seeds, episodes] of the picks that a submission made with these scores."""
        return self.baselines.value(scores)

    def reference_values(self, references: References) -> dict[str, np.ndarray]:
        """Return the same for each reference ranker."""
        context = self.draw.context
        scores = context.reference_scorer.score(references, self.presentation, wanted=lambda: not context.closed)
        if context.closed:
            raise Cancelled
        return {name: self.baselines.value(each) for name, each in scores.items()}

    def paired_episodes(self) -> list[PairedEpisode]:
        """Return a few of the episodes behind `values`, to be drawn. Offline, none are played."""
        return []

    def contest_best_reference(
        self, measured: Measurements, trainer: Trainer, references: References
    ) -> list[Interval]:
        """Measure the gain over the best reference. Where the bed can draw new episodes, a win must be repeated."""
        rival, first = next(iter(measured.pool_gains().items()))
        limits = self.draw.context.limits
        if measured.bed.fixed_exam:
            return [first.interval(limits.confidence)]
        only_rival = {rival: references[rival]}

        def retrain() -> MeasureGain:
            again = Draw(self.draw.context, f"{self.draw.seed}, again")
            return partial(self._gain_over, only_rival, trainer.refit(again, measured.stages), again)

        on_new_episodes = partial(self._gain_over, only_rival, measured.fitted, self.draw)
        return contest(first, on_new_episodes, retrain, measured.bed.terms.pool_margin, limits)

    def _gain_over(self, rival: References, fitted: Fitted, draw: Draw, exams: int) -> Estimate:
        ours: list[np.ndarray] = []
        theirs: list[np.ndarray] = []
        for number in range(exams):
            evaluation = type(self)(Draw(draw.context, f"{draw.seed}, exam {number} of {exams}"))
            wait_for_scores = fitted.rankers.start_scoring(evaluation.presentation)
            theirs += evaluation.reference_values(rival).values()
            ours.append(evaluation.values(fitted, finite(wait_for_scores(), "After training")))
        return paired_difference(np.hstack(ours), np.hstack(theirs))


def contest(
    first: Estimate, measure: MeasureGain, retrain: Callable[[], MeasureGain], margin: float, limits: Limits
) -> list[Interval]:
    """Return the first gain and, if that is surely above `margin`, the gain of a new training on new episodes."""

    def settled(estimate: Estimate, measure: MeasureGain) -> Interval:
        gain = estimate.interval(limits.confidence)
        if gain.low <= margin < gain.value:  # promising, but one test set is too few episodes to be sure
            return measure(limits.closer_look).interval(limits.confidence)
        return gain

    gains = [settled(first, measure)]
    if gains[0].low > margin:
        measure = retrain()
        gains.append(settled(measure(1), measure))
    return gains
