"""Re-rankers that learn, from all that is known of a candidate, what the base score misses: a line, and trees."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from beds.bed import Floats
from beds.diagnosis.folds import FOLDS, Rows, Scorer, log_chunks, spread_over
from beds.diagnosis.ridge import Moments
from beds.learning.boosting import QUIET, WithinEpisodes, import_lightgbm
from beds.logs.log import Log, centred
from beds.ordering import ranks

MOST_AXES = 8  # wider endpoints are shown along this many principal axes
SAMPLE_CANDIDATES = 4000
OUTLIER = 3  # times the 90th percentile: larger targets are clipped for fitting, though never for judging
TREE_CANDIDATES, TREE_NUMBERS = 30_000, 2_000_000  # the most that trees are fitted to
ROUNDS, PATIENCE = 100, 5
TREES = {"learning_rate": 0.25, "num_leaves": 24, "max_bin": 63, "lambda_l2": 10, "metric": "None"}


@dataclass(frozen=True)
class Inputs:
    """Describes each candidate by its features, its endpoint and its base score. It uses no outcome."""

    axes: np.ndarray | None  # [D, axes]
    middle: np.ndarray | float = 0.0
    scale: np.ndarray | float = 1.0

    @classmethod
    def of(cls, log: Log) -> Self:
        some = spread_over(np.arange(len(log.mask)), max(SAMPLE_CANDIDATES // log.mask.shape[1], 20))
        axes = None
        if log.predicted is not None and log.predicted.shape[2] > MOST_AXES:
            places = centred(log.predicted[some], log.mask[some]).reshape(-1, log.predicted.shape[2])
            axes = np.linalg.eigh(places.T @ places)[1][:, -MOST_AXES:]
        sample = cls(axes)._unscaled(log, some)[log.mask[some]]
        spread = sample.std(0)
        return cls(axes, sample.mean(0), np.where(spread > 0, spread, 1))

    def __call__(self, log: Log, rows: Rows) -> Floats:
        return ((self._unscaled(log, rows) - self.middle) / self.scale).astype(np.float32)

    def _unscaled(self, log: Log, rows: Rows) -> np.ndarray:
        columns = [_base(log, rows), ranks(log.base_scores[rows], log.mask[rows])]
        if log.features is not None:
            columns.append(log.features[rows])
        if log.predicted is not None and log.goal is not None:
            ends, goal = log.predicted[rows], log.goal[rows, None]
            if self.axes is not None:
                ends, goal = ends @ self.axes, goal @ self.axes
            columns += [ends, ends - goal]
        return np.dstack(columns)


@dataclass(frozen=True)
class Targets:
    """What the base score's own straight line leaves of the outcomes, within each episode."""

    slope: float
    unit: float
    missed: Floats  # [N, K], in that unit

    @classmethod
    def of(cls, log: Log, seen: NDArray[np.bool_]) -> Self:
        """Fit the line and the unit to the episodes `seen`."""
        base, values = _base(log, np.arange(len(seen))), centred(log.values.astype(float), log.mask)
        slope = float(np.vdot(base[seen], values[seen]) / (np.vdot(base[seen], base[seen]) or 1))
        missed = values - slope * base
        sizes = np.abs(missed[seen][values[seen] != 0])
        unit = float(np.quantile(sizes, 0.9)) if sizes.size else 0.0
        return cls(slope, unit, centred((missed / (unit or 1)).clip(-OUTLIER, OUTLIER), log.mask).astype(np.float32))

    def scores(self, log: Log, rows: Rows, change: np.ndarray) -> np.ndarray:
        return self.slope * _base(log, rows) + self.unit * change.astype(float)


def fit_linear(log: Log, fold: Rows, inputs: Inputs, targets: list[Targets]) -> list[Scorer]:
    """Return, for each fold, the base score plus a weighted sum of the inputs, by ridge regression on the others."""
    sums = []
    for each in range(FOLDS):
        xx = xy = np.zeros(())
        for rows in log_chunks(log, np.flatnonzero(fold == each)):
            x = centred(inputs(log, rows), log.mask[rows]).reshape(log.mask[rows].size, -1)
            xx, xy = xx + x.T @ x, xy + x.T @ np.stack([target.missed[rows].ravel() for target in targets], 1)
        sums.append((xx, xy))

    def score(target: Targets, weights: np.ndarray, log: Log, rows: Rows) -> np.ndarray:
        return target.scores(log, rows, inputs(log, rows) @ weights.astype(np.float32))

    scorers: list[Scorer] = []
    for held, target in enumerate(targets):
        xx, xy = (np.sum(parts, 0, float) for parts in zip(*sums[:held], *sums[held + 1 :], strict=True))
        seen, xy = fold != held, xy[:, [held]]
        moments = Moments(xx, xy, float(np.square(target.missed[seen]).sum()), int(log.mask[seen].sum() - seen.sum()))
        scorers.append(partial(score, target, moments.solve(np.zeros_like(xy))[:, 0]))
    return scorers


def fit_trees(log: Log, fold: Rows, inputs: Inputs, targets: list[Targets]) -> list[Scorer]:
    """Return, for each fold, the base score plus boosted trees. Three folds fit them, and a fourth stops them."""
    lightgbm = import_lightgbm()
    width, candidates = np.size(inputs.middle), log.mask.shape[1]
    most = max(min(TREE_CANDIDATES, TREE_NUMBERS // width) // candidates // FOLDS, 4)
    some = np.concatenate([spread_over(np.flatnonzero(fold == each), most) for each in range(FOLDS)])
    real = log.mask[some]
    episode = some[np.nonzero(real)[0]]
    whole = lightgbm.Dataset(inputs(log, some)[real], params=TREES | QUIET).construct()
    if not any(whole.feature_num_bin(column) for column in range(width)):  # LightGBM refuses inputs that never vary
        return [partial(target.scores, change=np.zeros(1)) for target in targets]

    def score(target: Targets, trees: Any, log: Log, rows: Rows) -> np.ndarray:
        change = trees.predict(inputs(log, rows).reshape(-1, width), num_threads=1)
        return target.scores(log, rows, np.asarray(change).reshape(len(rows), -1))

    scorers: list[Scorer] = []
    for held, target in enumerate(targets):
        stops = fold[episode] == (held + 1) % FOLDS
        sides = (~stops & (fold[episode] != held), stops)
        fitting, stopping = (WithinEpisodes.of(target.missed[some][real][side], episode[side]) for side in sides)
        training, validation = (whole.subset(np.flatnonzero(side).tolist()) for side in sides)
        trees = lightgbm.train(
            TREES | QUIET | {"objective": fitting.gradient},
            training,
            ROUNDS,
            valid_sets=[validation],
            feval=stopping.value,
            callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False, min_delta=1e-4)],
        )
        scorers.append(partial(score, target, trees))
    return scorers


def _base(log: Log, rows: Rows) -> np.ndarray:
    """Return the base scores less each episode's least, centred. Differences in the last digit survive that."""
    base, mask = log.base_scores[rows], log.mask[rows]
    return centred(base - base.min(1, keepdims=True, where=mask, initial=np.inf), mask)
