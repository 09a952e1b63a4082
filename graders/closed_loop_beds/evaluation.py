"""Closed-loop evaluation: the host plays fresh episodes, and asks the ranker at every iteration of the planner."""

from collections.abc import Callable
from functools import partial

import numpy as np

from beds.cache import Cache
from beds.closed_loop import ClosedLoopBed
from beds.intervals import Estimate, paired_difference
from graders.closed_loop.playing.episode import Episode
from graders.closed_loop.seeds import RANGE, Purpose
from graders.closed_loop_beds.baselines import ClosedLoopBaselines
from graders.closed_loop_beds.labelled import LabelledBed
from graders.closed_loop_beds.playing import ScoredReranker, TaskRunner, outcomes
from graders.closed_loop_beds.preparation import reference_outcomes
from graders.execution.context import Draw
from graders.execution.evaluation import OfflineEvaluation
from graders.execution.presentation import Presentation, finite
from graders.execution.references import References
from graders.execution.trainer import Fitted
from graders.limits import Limits
from graders.verdict import PairedEpisode, Playback, Score
from resolvent.errors import Cancelled
from resolvent.reranker import Reranker

SHOWN_EPISODES, SHOWN_STATES = 3, 12  # on a verdict's page
FIRST_FRESH_SEED = len(Purpose) * RANGE  # no episode that was learned from or recorded has a seed this high

ScoreWithSeed = Callable[[int, Presentation], np.ndarray]  # the scores [1, N, K] of one training seed's ranker


class ClosedLoopEvaluation(OfflineEvaluation):
    """The offline part, on held-out decisions, serves the stages that check a ranker. Its values come from episodes."""

    def __init__(self, draw: Draw) -> None:
        super().__init__(draw)
        self._match = match = Match(draw, "episodes")
        self._plain = match.play(lambda seed: Reranker())
        self._ranked: list[list[Episode]] = []
        fixed = reference_outcomes(match.bed, draw.context.cache)
        floor = match.values(self._plain)
        self.closed_loop = ClosedLoopBaselines(match.bed, draw.context.limits, floor, fixed["top"], fixed["blind"])

    def values(self, fitted: Fitted, scores: np.ndarray) -> np.ndarray:
        self._ranked = self._match.play_submission(fitted)
        return self._match.values(self._ranked)

    def reference_values(self, references: References) -> dict[str, np.ndarray]:
        return self._match.reference_values(references)

    def paired_episodes(self) -> list[PairedEpisode]:
        """Return the first few episodes, whichever way they went, if the bed can draw them."""
        pairs = zip(self._plain[0][:SHOWN_EPISODES], self._ranked[0], strict=False)
        shown = [PairedEpisode(plain=self._playback(plain), ranked=self._playback(ranked)) for plain, ranked in pairs]
        return [pair for pair in shown if pair.plain.frames[0]]

    def _playback(self, episode: Episode) -> Playback:
        assert episode.trace is not None
        bed, states = self._match.bed, episode.trace.states
        kept = np.linspace(0, len(states) - 1, min(len(states), SHOWN_STATES)).round().astype(int)
        return Playback(outcome=episode.outcome[bed.objective], frames=[bed.outlines(state) for state in states[kept]])

    def _gain_over(self, rival: References, fitted: Fitted, draw: Draw, exams: int) -> Estimate:
        ours: list[np.ndarray] = []
        theirs: list[np.ndarray] = []
        for number in range(exams):
            match = Match(draw, f"episodes {number} of {exams}")
            ours.append(match.values(match.play_submission(fitted)))
            theirs += match.reference_values(rival).values()
        return paired_difference(np.hstack(ours), np.hstack(theirs))


class Match:
    """One set of episodes, which every arm plays. Its `seeds` are [training seeds, share], and stay on the host."""

    def __init__(self, draw: Draw, purpose: str, seeds: np.ndarray | None = None) -> None:
        self._draw, self._purpose, context = draw, purpose, draw.context
        assert isinstance(context.bed, LabelledBed)
        self.bed = context.bed.source
        self._runner = TaskRunner(self.bed, context.cache)
        if seeds is None:
            seeds = FIRST_FRESH_SEED + draw.rng(purpose).choice(RANGE, self.bed.terms.test_episodes, replace=False)
        self.seeds = _shared_out(seeds, context.limits)

    def play(self, arm_of: Callable[[int], Reranker]) -> list[list[Episode]]:
        return [
            self._runner.play(arm_of(seed), share, SHOWN_EPISODES * (seed == 0))
            for seed, share in enumerate(self.seeds)
        ]

    def values(self, played: list[list[Episode]]) -> np.ndarray:
        return np.array([outcomes(self.bed, episodes) for episodes in played])

    def play_submission(self, fitted: Fitted) -> list[list[Episode]]:
        """Raises `Rejection` if a ranker fails."""
        rankers = [fitted.rankers.of_seed(seed) for seed in range(len(self.seeds))]

        def score(seed: int, presentation: Presentation) -> np.ndarray:
            return finite(rankers[seed].start_scoring(presentation)(), "In the planner's loop")

        return self.play(partial(self._arm, score))

    def reference_values(self, references: References) -> dict[str, np.ndarray]:
        def score(name: str, seed: int, presentation: Presentation) -> np.ndarray:
            models = references[name]
            one = [models[seed]] if isinstance(models, list) else models  # boosted trees are fitted only once
            return self._draw.context.reference_scorer.score({name: one}, presentation)[name]

        return {name: self.values(self.play(partial(self._arm, partial(score, name)))) for name in references}

    def _arm(self, score: ScoreWithSeed, seed: int) -> Reranker:
        rng = self._draw.rng(f"{self._purpose}, order {seed}")

        def score_shuffled(features: np.ndarray) -> np.ndarray:
            if self._draw.context.closed:
                raise Cancelled
            return score(seed, Presentation.shuffled(features, None, rng))[0]

        return ScoredReranker(score_shuffled, self.bed.candidates)


def fixed_baselines(bed: ClosedLoopBed, cache: Cache, limits: Limits) -> ClosedLoopBaselines:
    """Return the baselines of the one fixed set of episodes that a bed's listed figures come from."""
    fixed = reference_outcomes(bed, cache)
    return ClosedLoopBaselines(bed, limits, _shared_out(fixed["floor"], limits), fixed["top"], fixed["blind"])


def pool_scores(draw: Draw, offline: dict[str, Score]) -> dict[str, Score]:
    """Return each reference's score on that fixed set, given its score on the held-out decisions."""
    context = draw.context
    assert isinstance(context.bed, LabelledBed)
    bed = context.bed.source
    match = Match(draw, "pool", reference_outcomes(bed, context.cache)["seeds"])
    baselines, values = (
        fixed_baselines(bed, context.cache, context.limits),
        match.reference_values(context.references()),
    )
    return {name: baselines.score(each, offline[name]) for name, each in values.items()}


def _shared_out(episodes: np.ndarray, limits: Limits) -> np.ndarray:
    return episodes[: len(episodes) // limits.seeds * limits.seeds].reshape(limits.seeds, -1)
