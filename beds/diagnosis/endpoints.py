"""A re-ranker that learns how realised endpoints depart from predicted ones, and ranks by expected distance.

The centre of an episode's predictions, and each candidate's place about it, get a linear correction apiece. What is
left of the error is taken as noise, whose size and shape raise some candidates' expected distance more than others'.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from beds.bed import Floats
from beds.diagnosis.folds import FOLDS, Rows, spread_over
from beds.diagnosis.ridge import Moments
from beds.logs.log import Log, centred, chunks, distances, real_means

SAMPLE_NUMBERS = 200_000  # of the training endpoints: enough for the few parameters that are fitted last


@dataclass(frozen=True)
class ErrorParts:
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
class EndpointModel:
    """The correction that was fitted to some folds. Calling it scores episodes."""

    bias: np.ndarray  # [D]
    shifting: np.ndarray  # [2D, D], from the centre and the goal to the shared error
    placing: Floats  # [D, D], from a candidate's place to its own error
    noise: np.ndarray  # [D, D], the covariance of the shared error that is left
    own_noise: float  # the mean square of the own error that is left
    own_noise_line: tuple[float, float]  # its slope and intercept in the candidate's squared distance from the centre
    blend: np.ndarray | None = None  # the weights of `_terms`, where the planner's cost is more than a distance

    def __call__(self, log: Log, rows: Rows) -> np.ndarray:
        return -self.expected_distance(log, rows) if self.blend is None else self._terms(log, rows) @ self.blend

    def expected_distance(self, log: Log, rows: Rows) -> np.ndarray:
        assert log.predicted is not None and log.goal is not None  # noqa: PT018
        (centre, place), goal = _about_mean(log.predicted[rows], log.mask[rows]), log.goal[rows]
        offset = _times(place, self.placing + np.eye(len(self.placing), dtype=np.float32))
        offset += (centre - goal + self.bias + np.hstack([centre, goal]) @ self.shifting).astype(np.float32)[:, None]
        lean = np.einsum("nkd,nkd->nk", _times(offset, self.noise.astype(np.float32)), offset, dtype=float)
        length, own = _squares(offset), np.polyval(self.own_noise_line, _squares(place)).clip(0)
        round_part = (own / goal.shape[1]) * (4 * length + 2 * own + 4 * np.trace(self.noise))
        variance = 4 * lean + 2 * np.vdot(self.noise, self.noise) + round_part
        return _mean_length(length + np.trace(self.noise) + own, variance)

    def uncorrected_distance(self, log: Log, rows: Rows) -> np.ndarray:
        """Return the expected distance if predictions were unbiased and noise round. Base scores must be distances."""
        square, total = np.square(log.base_scores[rows]), np.trace(self.noise) + self.own_noise
        return _mean_length(square + total, total / len(self.noise) * (4 * square + 2 * total))

    def blended(self, log: Log, rows: Rows) -> "EndpointModel":
        """Return a model that also uses the base score, in the mix that predicts the outcomes of `rows` best."""
        terms = self._terms(log, rows).reshape(-1, 3)
        scale = np.linalg.norm(terms, axis=0).clip(1e-100)
        return replace(self, blend=np.linalg.lstsq(terms / scale, log.values[rows].ravel(), rcond=1e-6)[0] / scale)

    def _terms(self, log: Log, rows: Rows) -> np.ndarray:
        assert log.predicted is not None and log.goal is not None  # noqa: PT018
        distance = distances(log.predicted[rows], log.goal[rows])
        return centred(np.dstack([log.base_scores[rows], distance, self.expected_distance(log, rows)]), log.mask[rows])


@dataclass(frozen=True)
class ErrorSums:
    """What one pass over a log's endpoints gathers."""

    centre: np.ndarray  # [N, D]
    shared_error: np.ndarray  # [N, D], the mean of each episode's errors
    own_squares: np.ndarray  # [N], the sum of the squared departures of its errors from that
    place_squares: np.ndarray  # [N], the same for its predictions
    within: list[Moments]  # for each fold, from places to own errors

    @classmethod
    def of(cls, log: Log, fold: Rows) -> Self:
        assert log.predicted is not None and log.goal is not None  # noqa: PT018
        (centre, shared_error), (own, places) = np.empty((2, *log.goal.shape)), np.empty((2, len(fold)))
        width, within = log.goal.shape[1], []
        for each in range(FOLDS):
            moments = Moments.of(np.zeros((1, width)), np.zeros((1, width)), 0)
            for rows in chunks(np.flatnonzero(fold == each), log.predicted):
                parts = ErrorParts.of(log, rows)
                centre[rows], shared_error[rows] = parts.centre, parts.shared_error
                own[rows], places[rows] = _squares(parts.own_error).sum(1), _squares(parts.place).sum(1)
                free = int(log.mask[rows].sum()) - len(rows)
                moments += Moments.of(parts.place.reshape(-1, width), parts.own_error.reshape(-1, width), free)
            within.append(moments)
        return cls(centre, shared_error, own, places, within)


def fit_endpoints(log: Log, fold: Rows, sums: ErrorSums) -> list[EndpointModel]:
    """Return, for each fold, the correction that is fitted to the others."""
    assert log.predicted is not None and log.goal is not None  # noqa: PT018
    models = []
    for held in range(FOLDS):
        seen, (first, *others) = np.flatnonzero(fold != held), sums.within[:held] + sums.within[held + 1 :]
        within = sum(others, first)
        placing = within.solve(within.by_blocks()).astype(np.float32)

        described, error = np.hstack([sums.centre[seen], log.goal[seen]]), sums.shared_error[seen]
        middle, bias = described.mean(0), error.mean(0)
        between = Moments.of(described - middle, error - bias, len(seen) - 1)
        shifting = between.solve(between.by_blocks())
        unforeseen = error - bias - (described - middle) @ shifting

        # A model is often less sure of the candidates that it sends farthest from the rest.
        some = spread_over(seen, max(SAMPLE_NUMBERS // log.predicted[0].size, 20))
        parts, real = ErrorParts.of(log, some), log.mask[some]
        reach, missed = _squares(parts.place)[real], _squares(parts.own_error - _times(parts.place, placing))[real]
        slope = np.mean((reach - reach.mean()) * missed) / (reach.var() or 1)
        model = EndpointModel(
            bias=bias - middle @ shifting,
            shifting=shifting,
            placing=placing,
            noise=unforeseen.T @ unforeseen / len(seen),
            own_noise=missed.mean(),
            own_noise_line=(slope, missed.mean() - slope * reach.mean()),
        )
        models.append(model.blended(log, some) if log.baseline == "base_scores" else model)
    return models


def _mean_length(mean_square: np.ndarray, variance_of_square: np.ndarray) -> np.ndarray:
    """Return the mean of a square root, to second order."""
    mean_square = mean_square.clip(1e-100)
    return np.sqrt(mean_square) * (1 - variance_of_square / mean_square**2 / 8)


def _about_mean(points: np.ndarray, mask: NDArray[np.bool_]) -> tuple[np.ndarray, Floats]:
    mean = real_means(points, mask)
    departures = (points - mean[:, None]).astype(np.float32, copy=False)
    departures[~mask] = 0
    return mean, departures


def _times(points: Floats, matrix: Floats) -> Floats:
    return (points.reshape(-1, len(matrix)) @ matrix).reshape(points.shape)


def _squares(points: Floats) -> np.ndarray:
    return np.einsum("nkd,nkd->nk", points, points).astype(float)
