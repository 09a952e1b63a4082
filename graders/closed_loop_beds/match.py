"""One set of episodes, which the plain planner, a submission and the references all play."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from graders.closed_loop.playing.episode import Episode
from graders.closed_loop.seeds import RANGE, Purpose
from graders.closed_loop_beds.interleaving import ScoreFeatures
from graders.closed_loop_beds.labelled import LabelledBed, preparation_key
from graders.closed_loop_beds.playing import Batch, TaskRunner, outcomes
from graders.closed_loop_beds.preparation import can_interleave
from graders.execution.context import Draw
from graders.execution.presentation import Presentation, finite
from graders.execution.references import References
from graders.execution.trainer import Fitted
from graders.limits import Limits
from resolvent.reranker import Reranker

FIRST_FRESH_SEED = len(Purpose) * RANGE  # no episode that was learned from or recorded has a seed this high
REMEMBERED = 16

ScoreWithSeed = Callable[[int, Presentation], np.ndarray]  # the scores [1, N, K] of one training seed's ranker
Result = TypeVar("Result")

# A comparison grades each submission with the same seed, so the plain planner and the references play only once.
_remembered: dict[object, Any] = {}


class Match:
    """Its `seeds` are [training seeds, share]: each training seed plays its own share. They stay on the host."""

    def __init__(self, draw: Draw, purpose: str, seeds: np.ndarray | None = None) -> None:
        self._draw, self._purpose, context = draw, purpose, draw.context
        assert isinstance(context.bed, LabelledBed)
        self.bed = bed = context.bed.source
        self._key = (preparation_key(bed), context.cache.folder, context.limits, draw.seed, purpose)
        self._runner = TaskRunner(
            bed,
            context.cache,
            processes=context.trainers,
            is_cancelled=lambda: context.closed,
            interleaves=can_interleave(bed, context.cache),
        )
        if seeds is None:
            seeds = FIRST_FRESH_SEED + draw.rng(purpose).choice(RANGE, bed.terms.test_episodes, replace=False)
        self.seeds = shared_out(seeds, context.limits)

    def values(self, played: list[Episode]) -> np.ndarray:
        """Return the episodes' values, in the shape of `seeds`."""
        return outcomes(self.bed, played).reshape(self.seeds.shape)

    def play_plain(self) -> list[Episode]:
        return self._once(None, lambda: self._play(lambda seed, part: Reranker()))

    def play_submission(self, fitted: Fitted) -> list[Episode]:
        """Raises `Rejection` if a ranker fails."""
        rankers = [fitted.rankers.of_seed(seed) for seed in range(len(self.seeds))]

        def score(seed: int, presentation: Presentation) -> np.ndarray:
            return finite(rankers[seed].start_scoring(presentation)(), "In the planner's loop")

        return self._play(partial(self._shuffling, score))

    def reference_values(self, references: References) -> dict[str, np.ndarray]:
        def score(name: str, seed: int, presentation: Presentation) -> np.ndarray:
            models = references[name]
            one = [models[seed]] if isinstance(models, list) else models  # boosted trees are fitted only once
            return self._draw.context.reference_scorer.score({name: one}, presentation)[name]

        def play(name: str) -> np.ndarray:
            return self.values(self._play(partial(self._shuffling, partial(score, name))))

        return {name: self._once(name, partial(play, name)) for name in references}

    def _play(self, ranker_of: Callable[[int, int], Reranker | ScoreFeatures]) -> list[Episode]:
        """Play each part of each training seed's share. The very first part is traced, to be drawn."""
        return self._runner.run(
            [
                Batch(ranker_of(seed, part), seeds, keeps_traces=seed == part == 0)
                for seed, share in enumerate(self.seeds)
                for part, seeds in enumerate(self._runner.split(share))
            ]
        )

    def _shuffling(self, score: ScoreWithSeed, seed: int, part: int) -> ScoreFeatures:
        rng = self._draw.rng(f"{self._purpose}, order {seed} {part}")
        return lambda features: score(seed, Presentation.shuffled(features, None, rng))[0]

    def _once(self, reference: str | None, play: Callable[[], Result]) -> Result:
        if (result := _remembered.get((self._key, reference))) is None:
            result = _remembered[self._key, reference] = play()
            for old in list(_remembered)[:-REMEMBERED]:
                _remembered.pop(old, None)
        return result


def shared_out(episodes: np.ndarray, limits: Limits) -> np.ndarray:
    """Return `episodes` as [training seeds, share], without any that are left over."""
    return episodes[: len(episodes) // limits.seeds * limits.seeds].reshape(limits.seeds, -1)
