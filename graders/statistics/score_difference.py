"""Given two scorings of the same episodes that should agree, tell a real difference from rounding and chance."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from graders.limits import Limits


@dataclass(frozen=True)
class Precision:
    """What a graph's own arithmetic can account for."""

    inner: float  # a unit in the last place of the narrowest type that it uses
    outer: float  # the same for the scores that it returns, which may be wider
    spread: float  # the usual lead of an episode's best score over the next
    solves: bool  # a solve near its pole multiplies rounding by thousands


@dataclass(frozen=True)
class ScoreDifference:
    """`one` and `other` are [tries, episodes, K]. A try is a seed's model, or a repeat under a small nudge.

    Scores are centred in each episode, since what all its candidates share could otherwise widen every tolerance.
    Each test gives the size of the movement that it cannot excuse, or None.
    """

    one: np.ndarray
    other: np.ndarray
    real: np.ndarray  # [episodes, K]
    precision: Precision
    limits: Limits

    @cached_property
    def suspicion(self) -> np.ndarray:
        """[tries, episodes]: above 1 where an episode moves by more than plain rounding would move it."""
        return np.nan_to_num(np.abs(self._changes).max(-1) / self._rounding, nan=0)

    @cached_property
    def unsettled(self) -> np.ndarray:
        """[tries, episodes]: whether an episode's scores move by a visible share of their own range."""
        return np.abs(self._shares).max(-1) > self.limits.visible_share

    def widespread(self, by_chance: Callable[[], float]) -> float | None:
        """Rounding may tip a rare tie, but not many. `by_chance` gives the share that a new random seed unsettles."""

        def exceeds(allowed: float) -> bool:
            error = math.sqrt(allowed / self.unsettled.shape[1])
            return self.unsettled.mean(1).max() > allowed + self.limits.accusation * error

        if exceeds(self.limits.unsettled_episodes) and exceeds(self.limits.unsettled_episodes + 2 * by_chance()):
            return float(np.median(np.abs(self._changes[self.unsettled][:, :-1]).max(-1)))
        return None

    def one_sided(self) -> float | None:
        """Over many episodes, no place in the list may gain on average, however noisy each episode is."""
        mean, error = _mean_and_error(self._shares, axis=1)
        beyond = np.abs(mean) > self.limits.probe_errors * error + self.limits.one_sided_share
        return float(np.abs(self._changes[..., :-1].mean(1))[beyond].max()) if beyond.any() else None

    def persistent(self) -> float | None:
        """Over nudged repeats, rounding and sampling scatter about zero, and a real difference stays."""
        mean, error = _mean_and_error(self._changes, axis=0)
        # A saturated matrix rounds the same way under every nudge, and what magnifies that magnifies the nudge too.
        # Without a solve, only the episode's mean gets this allowance: it changes no pick.
        magnified = self.limits.probe_nudges * self._centred(self.one).std(0)
        magnified[:, :-1] *= self.precision.solves
        beyond = np.abs(mean) > self.limits.probe_errors * error + self._rounding.max(0)[:, None] + magnified
        return float(np.abs(mean)[beyond].max()) if beyond.any() else None

    def _centred(self, scores: np.ndarray) -> np.ndarray:
        """[tries, episodes, K + 1]: each score less its episode's mean, and last that mean."""
        shared = scores.mean(-1, keepdims=True, where=self.real)
        return np.concatenate([np.where(self.real, scores - shared, 0), shared], -1)

    @cached_property
    def _changes(self) -> np.ndarray:
        return self._centred(self.one - self.other)

    @cached_property
    def _extent(self) -> tuple[np.ndarray, np.ndarray]:
        """The range and the magnitude [tries, episodes] of the scores."""
        both = np.stack([self.one, self.other])
        top, bottom = both.max(-1, where=self.real, initial=-np.inf), both.min(-1, where=self.real, initial=np.inf)
        return (top - bottom).max(0), np.maximum(top, -bottom).max(0)

    @cached_property
    def _rounding(self) -> np.ndarray:
        (span, magnitude), precision = self._extent, self.precision
        last_place = precision.inner * span + precision.outer * magnitude
        return self.limits.probe_roundings * last_place + self.limits.probe_spread * precision.spread

    @cached_property
    def _shares(self) -> np.ndarray:
        """The centred changes over the episode's range. Zero within two last places, which may be the whole range."""
        (span, magnitude), changes = self._extent, self._changes[..., :-1]
        last_place = self.precision.outer * magnitude + self.precision.inner * self.precision.spread
        return np.where(np.abs(changes) > 2 * last_place[..., None], changes / span[..., None], 0)


def _mean_and_error(samples: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    return samples.mean(axis), np.sqrt(samples.var(axis, ddof=1) / samples.shape[axis])
