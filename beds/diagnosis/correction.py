"""A quick re-ranker: it learns how realised endpoints depart from predicted ones, and ranks by expected distance.

The set's centre and each candidate's place in the set get a linear correction apiece. What is left of the error is
taken as noise, whose size and shape raise some candidates' expected distance more than others'.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from beds.bed import Floats
from beds.logs.log import Log, chunks

FOLDS = 5
RIDGES = 10.0 ** np.arange(-5, 4.1, 0.5)  # in units of the inputs' mean sum of squares


@dataclass(frozen=True)
class Split:
    """Some episodes, each as its centre and its candidates' departures from that. Padding departs by 0."""

    centre: np.ndarray  # [n, D], of the predictions
    place: Floats  # [n, K, D]
    shared_error: np.ndarray  # [n, D]
    own_error: Floats  # [n, K, D]

    @classmethod
    def of(cls, log: Log, rows: NDArray[np.intp]) -> Self:
        assert log.predicted is not None and log.realised is not None  # noqa: PT018
        predicted, mask = log.predicted[rows], log.mask[rows]
        return cls(*_about_mean(predicted, mask), *_about_mean(log.realised[rows] - predicted, mask))


@dataclass(frozen=True)
class Moments:
    """All that least squares needs to know of some rows."""

    xx: np.ndarray
    xy: np.ndarray
    yy: float
    rows: int

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, rows: int) -> Self:
        return cls((x.T @ x).astype(float), (x.T @ y).astype(float), float(np.vdot(y, y)), rows)

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.xx + other.xx, self.xy + other.xy, self.yy + other.yy, self.rows + other.rows)

    def solve(self) -> np.ndarray:
        """One factor for each D-wide block of x, and then ridge on the rest, by generalised cross-validation."""
        width = self.xy.shape[1]
        blocks = len(self.xy) // width
        traces = np.einsum("aibi->ab", self.xx.reshape(blocks, width, blocks, width))
        factors = np.linalg.lstsq(traces, np.einsum("aii->a", self.xy.reshape(blocks, width, width)), rcond=1e-6)[0]
        plain = np.kron(factors[:, None], np.eye(width))
        rest = self.xy - self.xx @ plain
        unexplained = self.yy - np.vdot(plain, self.xy + rest)
        sizes, axes = np.linalg.eigh(self.xx)
        sizes, rest = sizes.clip(0), axes.T @ rest
        inverses = 1 / (sizes + RIDGES[:, None] * (sizes.mean() or 1))  # [ridges, inputs]
        misfits = unexplained - (inverses * (2 - sizes * inverses)) @ np.square(rest).sum(1)
        freedom = (self.rows - 1.2 * (sizes * inverses).sum(1)).clip(1e-9)  # plain GCV is prone to overfit
        return plain + axes @ (inverses[np.argmin(misfits.clip(0) / freedom**2), :, None] * rest)


@dataclass(frozen=True)
class Expectations:
    """Expected distances [N, K] from the goal, each by a fit that never saw its episode's group."""

    corrected: np.ndarray
    plain: np.ndarray  # if the predictions were unbiased and the noise round: in the order of predicted distance


def expect_distances(log: Log, distance: Floats) -> Expectations:
    assert log.predicted is not None and log.goal is not None  # noqa: PT018
    fold = np.random.default_rng(0).permutation(log.group.max() + 1)[log.group] % FOLDS
    centre, shared_error, within = _gather(log, fold)
    length, lean, reach, missed = np.zeros((4, *log.mask.shape))
    noises = []
    for held in range(FOLDS):
        is_held, (first, *others) = fold == held, within[:held] + within[held + 1 :]
        placing = sum(others, first).solve().astype(np.float32)
        shift = _expected_shift(np.hstack([centre, log.goal]), shared_error, ~is_held)
        unforeseen = (shared_error - shift)[~is_held]
        noises.append(unforeseen.T @ unforeseen / len(unforeseen))
        for rows in chunks(np.flatnonzero(is_held), log.predicted):
            split = Split.of(log, rows)
            moved = _times(split.place, placing)
            offset = split.place + moved + (centre[rows] + shift[rows] - log.goal[rows]).astype(np.float32)[:, None]
            length[rows], reach[rows], missed[rows] = map(_squares, (offset, split.place, split.own_error - moved))
            lean[rows] = np.einsum("nkd,nkd->nk", _times(offset, noises[-1].astype(np.float32)), offset, dtype=float)

    corrected, plain, width = np.zeros_like(length), np.zeros_like(length), log.goal.shape[1]
    for held, noise in enumerate(noises):
        rows, seen = fold == held, log.mask & (fold != held)[:, None]
        own = _own_variance(reach[seen], missed[seen], reach[rows])
        total, round_total = np.trace(noise) + own, np.trace(noise) + missed[seen].mean()
        round_part = (own / width) * (4 * length[rows] + 2 * own + 4 * np.trace(noise))
        corrected[rows] = _mean_length(length[rows] + total, 4 * lean[rows] + 2 * np.vdot(noise, noise) + round_part)
        square = np.square(distance[rows], dtype=float)
        plain[rows] = _mean_length(square + round_total, round_total / width * (4 * square + 2 * round_total))
    return Expectations(corrected, plain)


def _gather(log: Log, fold: NDArray[np.intp]) -> tuple[np.ndarray, np.ndarray, list[Moments]]:
    assert log.predicted is not None and log.goal is not None  # noqa: PT018
    centre, shared_error = np.empty((2, *log.goal.shape))
    width, within = log.goal.shape[1], []
    for each in range(FOLDS):
        moments = Moments.of(np.zeros((1, width)), np.zeros((1, width)), 0)
        for rows in chunks(np.flatnonzero(fold == each), log.predicted):
            split = Split.of(log, rows)
            centre[rows], shared_error[rows] = split.centre, split.shared_error
            free = int(log.mask[rows].sum()) - len(rows)
            moments += Moments.of(split.place.reshape(-1, width), split.own_error.reshape(-1, width), free)
        within.append(moments)
    return centre, shared_error, within


def _expected_shift(described: np.ndarray, shared_error: np.ndarray, seen: NDArray[np.bool_]) -> np.ndarray:
    described, bias = described - described[seen].mean(0), shared_error[seen].mean(0)
    return bias + described @ Moments.of(described[seen], shared_error[seen] - bias, int(seen.sum()) - 1).solve()


def _own_variance(reach: np.ndarray, missed: np.ndarray, at: np.ndarray) -> np.ndarray:
    """A model is often less sure of the candidates that it sends farthest from the rest."""
    slope = np.mean((reach - reach.mean()) * missed) / (reach.var() or 1)
    return (missed.mean() + slope * (at - reach.mean())).clip(0)


def _mean_length(mean_square: np.ndarray, variance_of_square: np.ndarray) -> np.ndarray:
    """The mean of a square root, to second order."""
    mean_square = mean_square.clip(1e-100)
    return np.sqrt(mean_square) * (1 - variance_of_square / mean_square**2 / 8)


def _about_mean(points: np.ndarray, mask: NDArray[np.bool_]) -> tuple[np.ndarray, Floats]:
    mean = points.sum(1) / mask.sum(1, keepdims=True, dtype=points.dtype)
    departures = (points - mean[:, None]).astype(np.float32, copy=False)
    departures[~mask] = 0
    return mean, departures


def _times(points: Floats, matrix: Floats) -> Floats:
    return (points.reshape(-1, len(matrix)) @ matrix).reshape(points.shape)


def _squares(points: Floats) -> Floats:
    return np.einsum("nkd,nkd->nk", points, points)
