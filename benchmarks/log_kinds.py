"""Kinds of planner log whose truth is known, for measuring how often verdicts and advice are wrong.

Each candidate has a hidden quality, and its outcome is that quality plus noise. The planner's base score sees the
quality through one column of distractions. A ranker that sees it through any other mix of the distractions picks
differently and is, by symmetry, exactly as good: that is the useless ranker that is hardest to tell from a useful one.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

DISTRACTIONS = 12
BASE_SKILL = 0.45  # the correlation of the base score with the quality
OUTCOME_NOISE = 0.7
MEAN_COST = 8.0
CRASH_COST, PENALTY = 100.0, 1e6


@dataclass(frozen=True)
class LogKind:
    """How logs of one kind are drawn."""

    episodes: int = 1000
    candidates: int = 8
    copies: int = 1  # each plan is listed this many times, with slight changes
    run_length: int = 1  # the mean number of episodes in a group
    uneven_runs: bool = False
    shared: float = 0.0  # the share of every variance that a group's episodes have in common
    group: Literal["given", "missing", "missing and shuffled"] = "given"
    crashes: float = 0.0  # the share of candidates that crash, which nothing foretells
    lognormal: bool = False  # the outcome's noise has a long tail
    penalties: float = 0.0  # the share of candidates with a huge penalty, which the planner and the rankers know of
    ties: bool = False  # costs and scores are whole numbers
    ragged: bool = False
    success_below: float | None = None  # the outcome is a success if the cost is this far below the mean
    unit: float = 1.0

    def draw(self, rng: np.random.Generator, endpoints: bool = False, bias: float = 0.0) -> dict[str, np.ndarray]:
        """Return one log, as the arrays that `daedalus bed add` and `daedalus diagnose` read.

        By default it has `features`, for `scores`. With `endpoints` it has `predicted`, `realised` and `goal` in their
        place. No re-ranking of those can beat the base score, unless `bias` is set: plans that point one way then end
        that much farther from the goal than predicted, and those that point the other way that much nearer.
        """
        arrays, runs = self.draw_with_runs(rng, endpoints, bias)
        if self.group == "missing and shuffled":
            order = rng.permutation(self.episodes)
            return {name: array[order] for name, array in arrays.items()}
        return arrays | {"group": runs} if self.run_length > 1 and self.group == "given" else arrays

    def draw_with_runs(
        self, rng: np.random.Generator, endpoints: bool = False, bias: float = 0.0
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Return a log as `draw` does but with no `group`, and each episode's true group."""
        runs, shape = self._runs(rng), (self.episodes, self.candidates)
        seen, (noise, east, north) = self._normal(rng, runs, 1 + DISTRACTIONS), self._normal(rng, runs, 3).T
        blocked = rng.random(shape) < self.penalties
        blocked[np.arange(self.episodes), rng.integers(self.candidates, size=self.episodes)] = False
        features = np.concatenate([seen, blocked[..., None]], -1, dtype=np.float32)
        heading = np.stack([east.T, north.T], -1) / np.hypot(east, north).T[..., None]

        foreseen = MEAN_COST - BASE_SKILL * self._view(features, BASE_SKILL, np.eye(DISTRACTIONS)[:1])[0]
        distance = MEAN_COST - seen[..., 0] + (np.exp(noise.T) if self.lognormal else OUTCOME_NOISE * noise.T)
        distance = np.abs(distance + bias * heading[..., 0] + CRASH_COST * (rng.random(shape) < self.crashes))
        distance = distance.round() if self.ties else distance

        arrays = {"base_scores": self.unit * (foreseen + PENALTY * blocked)}
        if self.success_below is None:
            arrays["cost"] = self.unit * (distance + PENALTY * blocked)
        else:
            arrays["success"] = distance < MEAN_COST - self.success_below
        if self.ragged:
            arrays["mask"] = np.arange(self.candidates) < rng.integers(2, self.candidates + 1, (self.episodes, 1))
        if not endpoints:
            return arrays | {"features": features}, runs
        goal = self.unit * rng.normal(size=(runs.max() + 1, 2))[runs]
        for name, length in (("predicted", foreseen), ("realised", distance)):
            arrays[name] = goal[:, None] + self.unit * length[..., None] * heading
        return arrays | {"goal": goal}, runs

    def scores(
        self, features: np.ndarray, rng: np.random.Generator, rankers: int = 1, skill: float = BASE_SKILL
    ) -> np.ndarray:
        """Return the scores [rankers, N, K] of random rankers, from the `features` of a log or of its bed.

        At the default `skill` each is exactly as good as the base score, and at 1 it is the best possible. All rankers
        of one skill have the same true score and the same true gain.
        """
        mixes = rng.normal(size=(rankers, DISTRACTIONS))
        view = self._view(features, skill, mixes / np.linalg.norm(mixes, axis=1, keepdims=True))
        return view - 100 * features[..., 1 + DISTRACTIONS]

    def _view(self, features: np.ndarray, skill: float, mixes: np.ndarray) -> np.ndarray:
        distraction = np.tensordot(mixes.astype(np.float32), features[..., 1 : 1 + DISTRACTIONS], (1, 2))
        view = skill * features[..., 0] + (1 - skill**2) ** 0.5 * distraction
        return view.round() if self.ties else view

    def _runs(self, rng: np.random.Generator) -> np.ndarray:
        if not self.uneven_runs:
            return np.arange(self.episodes) // self.run_length
        lengths = np.linspace(1, 4, self.episodes // self.run_length)
        return np.sort(rng.choice(len(lengths), self.episodes, p=lengths / lengths.sum()))

    def _normal(self, rng: np.random.Generator, runs: np.ndarray, columns: int) -> np.ndarray:
        """Draw standard normal values [N, K, columns], alike within a group and among a plan's copies."""
        plans = self.candidates // self.copies
        values = rng.standard_normal((self.episodes, plans, columns), np.float32)
        if self.shared:
            common = rng.standard_normal((runs.max() + 1, plans, columns), np.float32)[runs]
            values = self.shared**0.5 * common + (1 - self.shared) ** 0.5 * values
        if self.copies > 1:
            values = values.repeat(self.copies, 1)
            values += 0.02 * rng.standard_normal(values.shape, np.float32)
        return values


KINDS = {
    "plain": LogKind(),
    "near copies": LogKind(candidates=30, copies=10),
    "groups": LogKind(run_length=10, shared=0.8),
    "a few large groups": LogKind(run_length=50, uneven_runs=True, shared=0.3),
    "missing groups": LogKind(run_length=10, shared=0.9, group="missing"),
    "repeated starts": LogKind(run_length=10, shared=0.99, group="missing and shuffled"),
    "rare crashes": LogKind(episodes=2500, crashes=0.003),
    "lognormal costs": LogKind(lognormal=True),
    "known penalties": LogKind(penalties=0.2),
    "rare known penalties": LogKind(penalties=0.002),
    "ties": LogKind(ties=True),
    "few episodes": LogKind(episodes=125),
    "ragged": LogKind(candidates=12, ragged=True),
    "rare success": LogKind(episodes=2500, success_below=2.8),
    "tiny units": LogKind(unit=1e-6),
    "huge units": LogKind(unit=1e6),
}
