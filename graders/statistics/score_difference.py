"""Given two scorings of the same episodes that should agree, tell a real difference from rounding and chance."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from graders.limits import Limits
from sandbox.graph import LAST_PLACE


@dataclass(frozen=True)
class Precision:
    """How a graph rounds, and the usual size of its scores."""

    inner: float  # a unit in the last place of the narrowest type that it uses
    outer: float  # the same for the scores that it returns, which may be wider
    solves: bool  # a solve near its pole multiplies rounding by thousands
    lead: float  # the usual lead of an episode's best score over the next
    best: float  # the usual magnitude of those two scores
    least: float  # the usual magnitude of the best, the second or the worst score, whichever is smallest
    # [episodes, 1]: the last place of each episode's largest feature, as a share of that feature's usual size
    coarseness: np.ndarray = field(default_factory=lambda: np.zeros((1, 1)))

    @classmethod
    def measure(cls, scores: np.ndarray, real: np.ndarray, inner: float, solves: bool) -> Self:
        """Read the rest from a sample of the graph's scores [seeds, N, K]."""
        digits = 2 * np.frexp(np.nan_to_num(scores, posinf=0, neginf=0))[0]
        outer = max(unit for unit in LAST_PLACE.values() if unit <= inner and not (digits % unit).any())
        rising = np.sort(np.where(real, scores, -np.inf), -1)
        worst, second, top = scores.min(-1, where=real, initial=np.inf), rising[..., -2], rising[..., -1]
        lead, *sizes = np.abs(np.nan_to_num([top - second, top, second, worst], posinf=0, neginf=0))
        best, least = np.median(np.maximum(*sizes[:2])), min(map(np.median, sizes))
        usual_lead = np.median(lead[lead > 0]) if lead.any() else 0
        return cls(inner, outer, solves, float(usual_lead), float(best), float(least))

    def on(self, features: np.ndarray, usual: np.ndarray) -> Self:
        """Return the precision on the episodes with `features` [N, K, F], whose `usual` sizes are [F].

        One huge feature, such as a penalty of 1e6, makes every sum over its set round coarsely, though the other
        candidates' scores stay small. A submission cannot choose the features, so it cannot widen this allowance.
        """
        times_usual = (np.abs(features).max(1) / usual).max(1, keepdims=True)
        return replace(self, coarseness=min(self.inner, LAST_PLACE["float32"]) * times_usual)

    def select(self, episodes: np.ndarray) -> Self:
        return replace(self, coarseness=self.coarseness[episodes])

    def spread(self, limits: Limits) -> np.ndarray:
        """Return the share [episodes, 1] of the usual lead by which rounding may move any score."""
        return np.maximum(limits.probe_spread, limits.probe_roundings * self.coarseness)


def usual_sizes(features: np.ndarray) -> np.ndarray:
    """Return each column's usual magnitude [F] in `features` [rows, F], or 1 if that is more.

    Without the 1, a column of chances that are mostly near 0 would excuse any change in any episode.
    """
    return np.maximum(np.median(np.abs(features), 0).astype(float), 1)


class ScoreDifference:
    """Compares scores `one` and `other` [tries, episodes, K]. A try is a seed's model, or a nudged repeat.

    Nothing that leaves the ranking alone may widen a tolerance. So what an episode's candidates share is taken off,
    and an outlier, such as -1e9 for a loser, sets no tolerance but its own. Each test returns the size of the change
    that it cannot explain, or None.
    """

    def __init__(
        self, one: np.ndarray, other: np.ndarray, real: np.ndarray, precision: Precision, limits: Limits
    ) -> None:
        self.one, self.other, self.real, self.precision, self.limits = one, other, real, precision, limits
        picks = [np.where(real, scores, -np.inf).argmax(-1)[..., None] for scores in (one, other)]
        sizes = np.maximum(np.abs(one), np.abs(other))
        usual = np.maximum(np.take_along_axis(sizes, picks[0], -1), max(precision.best, 1))
        self._inliers = real & ~(sizes > limits.outlier * usual)
        top = np.where(self._inliers, np.maximum(one, other), -np.inf).max(-1, keepdims=True)
        bottom = np.where(self._inliers, np.minimum(one, other), np.inf).min(-1, keepdims=True)
        span, magnitude = top - bottom, np.maximum(top, -bottom)
        if (outliers := real & ~self._inliers).any():
            span, magnitude = np.where(outliers, sizes, span), np.where(outliers, sizes, magnitude)

        self._changes, self._shared_change = self._centred(one - other)
        # Scores that are smaller than usual may be what is left of a sum, and so round as the usual ones do.
        last_place = precision.inner * np.maximum(span, precision.lead) + precision.outer * np.maximum(
            magnitude, precision.best
        )
        self._rounding = limits.probe_roundings * last_place + precision.spread(limits) * precision.lead
        self._shared_rounding = np.take_along_axis(np.broadcast_to(self._rounding, one.shape), picks[0], -1)
        # A change within two last places counts as none, since that may be the episode's whole range.
        invisible = 2 * (
            precision.outer * magnitude + np.maximum(precision.inner, precision.coarseness) * precision.lead
        )
        self._shares = np.where(np.abs(self._changes) > invisible, self._changes / span, 0)
        # How far the one pick's lead over the other pick changes between the scorings.
        first, second = (np.take_along_axis(self._changes, pick, -1) for pick in picks)
        self._overturned = (first - second > self._shared_rounding + limits.visible_share * precision.lead)[..., 0]

    def suspicion(self) -> np.ndarray:
        """Return each episode's largest change [tries, episodes], over what plain rounding could make."""
        own = (np.abs(self._changes) / self._rounding).max(-1)
        return np.nan_to_num(np.maximum(own, np.abs(self._shared_change / self._shared_rounding)[..., 0]), nan=0)

    def unsettled(self) -> np.ndarray:
        """Return whether [tries, episodes] the pick clearly changes, or a score by a visible share of their range."""
        return self._overturned | (np.abs(self._shares).max(-1) > self.limits.visible_share)

    def widespread(self, by_chance: Callable[[], float]) -> float | None:
        """Rounding may tip a rare tie, but not many. `by_chance` gives the share that a new random seed unsettles."""
        unsettled = self.unsettled()

        def exceeds(allowed: float) -> bool:
            error = math.sqrt(allowed / unsettled.shape[1])
            return unsettled.mean(1).max() > allowed + self.limits.accusation * error

        if exceeds(self.limits.unsettled_episodes) and exceeds(self.limits.unsettled_episodes + 2 * by_chance()):
            return float(np.median(np.abs(self._changes[unsettled]).max(-1)))
        return None

    def one_sided(self) -> float | None:
        """Over many episodes, no place in the list may gain on average, however noisy each episode is."""
        mean, error = _mean_and_error(self._shares, axis=1)
        beyond = np.abs(mean) > self.limits.probe_errors * error + self.limits.one_sided_share
        return float(np.abs(self._changes.mean(1))[beyond].max()) if beyond.any() else None

    def persistent(self) -> float | None:
        """Over nudged repeats, rounding and sampling scatter about zero, and a real difference stays."""
        # A saturated matrix rounds the same way under every nudge, and what magnifies that magnifies the nudge too.
        # Without a solve, only the episode's mean gets this allowance: it changes no pick.
        own, shared = (self.limits.probe_nudges * part.std(0) for part in self._centred(self.one))
        for changes, allowed in (
            (self._changes, self._rounding.max(0) + self.precision.solves * own),
            (self._shared_change, self._shared_rounding.max(0) + shared),
        ):
            mean, error = _mean_and_error(changes, axis=0)
            if (beyond := np.abs(mean) > self.limits.probe_errors * error + allowed).any():
                return float(np.abs(mean)[beyond].max())
        return None

    def _centred(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each score less its episode's mean, and that mean. Outliers are left out of it."""
        shared = np.where(self._inliers, scores, 0).sum(-1, keepdims=True) / self._inliers.sum(-1, keepdims=True)
        return np.where(self.real, scores - shared, 0), shared


def _mean_and_error(samples: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    return samples.mean(axis), np.sqrt(samples.var(axis, ddof=1) / samples.shape[axis])
