"""Every threshold of grading that is not a bed's own. The table's digest is in each verdict."""

import hashlib
from dataclasses import dataclass

from resolvent.convergence import LONGER


@dataclass(frozen=True)
class Limits:
    seeds: int = 4
    longer: tuple[int, ...] = LONGER  # times the recipe's steps, for a ranker that has not converged
    confidence: float = 0.95
    accusation: float = 4.0  # standard errors behind any accusation that rests on a mean, and behind "there is a gap"

    seal_seconds: float = 30.0  # to import, build and trace, for all the seeds
    run_seconds: float = 180.0  # to train one seed for the recipe's steps, or to score one set of episodes
    load_seconds: float = 0.5  # more, for each sandbox in which an open submission loads its model to score

    numbers_slack: float = 0.02  # for the shapes and scalars that any code holds
    operations: int = 10_000
    rule_parameters: int = 16

    rehearsal_episodes: int = 2048  # training episodes on which `blank` and `learning` are scored
    blank_closure: float = 0.5
    learning_closure: float = 0.25

    probe_batches: int = 8  # of the exam, for each seed, behind the test for a batch leak and the claims on solves
    odd_batches: int = 2  # of episodes that no bed would draw
    visible_share: float = 0.05  # of an episode's range of scores: a movement that could change its pick
    unsettled_episodes: float = 0.01  # the share of real episodes in which rounding may move scores that far
    one_sided_share: float = 1e-3  # of that range: what one place in the list may gain on average
    outlier: float = 100.0  # times the best scores' usual size, or times 1: such a score sets no other's tolerance
    unanswered_episodes: float = 0.5  # the share of mildly odd episodes whose scores may be not finite
    probe_suspects: int = 16  # the episodes that moved most, for each seed, are tried again
    probe_repeats: int = 32  # each a little nudged, so that rounding differs and a real fault does not
    probe_nudge: float = 1e-3
    probe_nudges: float = 4.0  # times the nudge's own effect, which a graph that magnifies its rounding may move
    probe_errors: float = 8.0  # standard errors
    probe_roundings: float = 8.0  # units in the last place
    probe_spread: float = 1e-4  # share of the usual lead of an episode's best score
    tie_roundings: float = 64.0  # float32's last places, within which two scores share a rank
    most_reordered: int = 1024  # episodes whose ranking changed, among which the suspects are chosen
    sampled_suspects: int = 64  # episodes that are tried again for a graph that samples, rounded up to whole batches
    rank_agreement: float = 16.0  # standard errors by which repeats must agree on a change of ranking
    open_agreement: float = 2.5  # above this, the likeliest suspects are tried more often
    bound_rounding: float = 1e-6  # or one last place, where the graph uses a narrower type than float32
    near_tie: float = 1e-5  # two distances this close may be ranked either way
    solve_influence: float = 1e-3  # share of the scores' spread which a solve must be able to move
    least_coupling: float = 1e-3  # below this, a solve is against the identity
    solve_rounding: float = 1e-5  # or two last places, where the graph uses a narrower type than float32
    pole_distance: float = 1e-6

    order_gain: float = 0.002
    order_luck: float = 0.05  # share of the way from a random pick to the ceiling that seed noise may excuse
    report_episodes: int = 4096  # `report` allows for the noise in a figure measured on this many realised outcomes
    closer_look: int = 4  # exams, for a gain over the pool that is above the margin but not yet surely so

    @property
    def digest(self) -> str:
        return "sha256:" + hashlib.sha256(repr(self).encode()).hexdigest()


LIMITS = Limits()
