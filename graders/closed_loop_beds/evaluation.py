"""Closed-loop evaluation: the host plays fresh episodes, and asks the ranker at every iteration of the planner."""

import numpy as np

from beds.cache import Cache
from beds.closed_loop import ClosedLoopBed
from beds.intervals import Estimate, paired_difference
from graders.closed_loop.playing.episode import Episode
from graders.closed_loop_beds.baselines import ClosedLoopBaselines
from graders.closed_loop_beds.labelled import LabelledBed
from graders.closed_loop_beds.match import Match, shared_out
from graders.closed_loop_beds.preparation import reference_outcomes
from graders.execution.context import Draw
from graders.execution.evaluation import OfflineEvaluation
from graders.execution.references import References
from graders.execution.trainer import Fitted
from graders.limits import Limits
from graders.verdict import PairedEpisode, Playback, Score

SHOWN_EPISODES, SHOWN_STATES = 3, 12  # on a verdict's page


class ClosedLoopEvaluation(OfflineEvaluation):
    """The offline part, on held-out decisions, serves the stages that check a ranker. Its values come from episodes."""

    def __init__(self, draw: Draw) -> None:
        super().__init__(draw)
        self._match = match = Match(draw, "episodes")
        self._plain = match.play_plain()
        self._ranked: list[Episode] = []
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
        pairs = zip(self._plain[:SHOWN_EPISODES], self._ranked, strict=False)
        shown = [PairedEpisode(plain=self._playback(plain), ranked=self._playback(ranked)) for plain, ranked in pairs]
        return [pair for pair in shown if any(pair.plain.frames) and any(pair.ranked.frames)]

    def _playback(self, episode: Episode) -> Playback:
        bed = self._match.bed
        states = episode.trace.states if episode.trace else np.empty((0, 0))  # one that starts at its goal has none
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


def fixed_baselines(bed: ClosedLoopBed, cache: Cache, limits: Limits) -> ClosedLoopBaselines:
    """Return the baselines of the one fixed set of episodes that a bed's listed figures come from."""
    fixed = reference_outcomes(bed, cache)
    return ClosedLoopBaselines(bed, limits, shared_out(fixed["floor"], limits), fixed["top"], fixed["blind"])


def pool_scores(draw: Draw, offline: dict[str, Score]) -> dict[str, Score]:
    """Return each reference's score on that fixed set, given its score on the held-out decisions."""
    context = draw.context
    assert isinstance(context.bed, LabelledBed)
    bed = context.bed.source
    match = Match(draw, "pool", reference_outcomes(bed, context.cache)["seeds"])
    baselines = fixed_baselines(bed, context.cache, context.limits)
    values = match.reference_values(context.references())
    return {name: baselines.score(each, offline[name]) for name, each in values.items()}
