"""The measurements behind `blank` and `learning`. They use training episodes, so they need no test feature."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from beds.bed import Episodes
from beds.intervals import Estimate, paired_difference
from graders.execution.context import Draw
from graders.execution.presentation import Presentation, finite
from graders.execution.trainer import BREAKDOWNS, Fitted, Rankers, Trainer, WaitForScores
from graders.statistics.baselines import Baselines, best_given_rule
from resolvent.errors import Rejection


@dataclass(frozen=True)
class Rehearsal:
    """A sample of the training episodes, on which rankers are scored as they will be on the test episodes."""

    episodes: Episodes
    presentation: Presentation

    @classmethod
    def draw(cls, draw: Draw) -> Self:
        rng, training = draw.rng("rehearsal"), draw.context.training
        rows = rng.permutation(len(training.episodes.features))[: draw.context.limits.rehearsal_episodes]
        episodes = training.rows(rows)
        return cls(episodes, Presentation.shuffled(episodes.features, episodes.mask, rng))

    def start_scoring(self, rankers: Rankers) -> WaitForScores:
        return rankers.start_scoring(self.presentation)

    def gain(self, scores: np.ndarray, baselines: Baselines, when: str) -> Estimate:
        """Return the mean gain of `scores` [seeds, N, K] over the best rule that the features give away.

        Raises `Rejection`, with a reason that starts with `when`, if a score is not finite.
        """
        episodes = self.episodes
        values = baselines.objective.pick_value(finite(scores, when), episodes.expected, episodes.mask)
        return paired_difference(values.mean(0), best_given_rule(baselines.bed, baselines.exam, episodes))

    def start_reversed_run(
        self, trainer: Trainer, fitted: Fitted, baselines: Baselines
    ) -> Callable[[], Estimate | None]:
        """Retrain the best seed on reversed labels, and return a function that waits for its gain.

        It is the best seed because a cheat could hide its rule in only some of them. The function returns None if
        that training broke down.
        """
        scores = finite(self.start_scoring(fitted.rankers)(), "After training")
        best = int(np.argmax([self.gain(each[None], baselines, "After training").mean for each in scores]))
        wait_for_rankers = trainer.start_reversed_fit(best)

        def wait() -> Estimate | None:
            try:
                return self.gain(self.start_scoring(wait_for_rankers())(), baselines, "On reversed labels")
            except Rejection as rejection:
                if rejection.code in BREAKDOWNS:
                    return None
                raise

        return wait
