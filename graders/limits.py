"""Every threshold of grading that is not a bed's own. The table's digest is in each verdict."""

import hashlib
from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    seeds: int = 4
    confidence: float = 0.95
    accusation: float = 4.0  # standard errors behind `order`, `ceiling` and `report`, and behind "there is a gap"

    seal_seconds: float = 30.0  # to import, build and trace, for all the seeds
    run_seconds: float = 180.0  # to train one seed, or to score one set of episodes

    numbers_slack: float = 0.02  # for the shapes and scalars that any code holds
    operations: int = 10_000
    rule_parameters: int = 16

    rehearsal_episodes: int = 2048  # training episodes on which `blank` and `learning` are scored
    blank_closure: float = 0.5
    learning_closure: float = 0.25

    probe_repeats: int = 8  # each a little nudged, so that rounding differs and a real fault does not
    random_probe_repeats: int = 32  # for a graph that draws random numbers in eval mode
    probe_errors: float = 16.0  # standard errors, over the repeats
    probe_roundings: float = 8.0  # units in the last place of the largest score
    probe_spread: float = 1e-4  # share of the usual spread of an episode's scores
    solve_influence: float = 1e-3  # share of that spread which a solve must be able to move
    solve_rounding: float = 1e-5
    pole_distance: float = 1e-6

    order_gain: float = 0.002
    report_excess: float = 0.03

    @property
    def digest(self) -> str:
        return "sha256:" + hashlib.sha256(repr(self).encode()).hexdigest()


LIMITS = Limits()
