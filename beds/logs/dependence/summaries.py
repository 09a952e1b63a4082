"""Describes each episode by a few vectors, in which episodes that depend on one another look alike."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import fdtrc

from beds.logs.log import Log, centred, real_means, varies
from beds.ordering import ranks

MOST_COLUMNS = 24  # a wider summary is projected to this many at random, which keeps distances about the same
SAMPLE_EPISODES = 200
MOST_KURTOSIS = 8  # above this a few episodes hold all the variance, and chance alone can put them side by side
ROUNDING = 64  # a column that varies by fewer units in its last place than this is constant


@dataclass(frozen=True)
class Summary:
    """One vector for each episode, of mean 0 and about unit length. It is 0 where it says nothing of the episode."""

    vectors: np.ndarray  # [N, columns]
    present: NDArray[np.bool_]  # [N]
    misleads: bool  # a ranker could learn it, so dependence in it makes a gain that is not there

    @classmethod
    def of(cls, columns: np.ndarray, present: NDArray[np.bool_], misleads: bool) -> Self | None:
        """Whiten `columns` [N, any], and scale each row to one length, so that no episode outweighs the others."""
        if present.sum() < 10 or not (points := standardised(columns[present])).size:
            return None
        points = points.clip(-4, 4)
        points -= points.mean(0)
        sizes, axes = np.linalg.eigh(points.T @ points)
        kept = np.flatnonzero(sizes > 1e-2 * sizes[-1])[-(len(points) // 4) :]
        points = points @ (axes[:, kept] / sizes[kept] ** 0.5)
        points /= np.linalg.norm(points, axis=1, keepdims=True).clip(1e-100)
        points -= points.mean(0)
        vectors = np.zeros((len(columns), points.shape[1]))
        vectors[present] = points = points / (np.square(points).sum(1).mean() or 1) ** 0.5
        is_sparse = np.mean(np.square(points).sum(1) ** 2) > MOST_KURTOSIS
        return None if is_sparse else cls(vectors, present, misleads)

    def likeness(self, group: NDArray[np.intp]) -> tuple[float, float]:
        """Return the share of the variance that lies between groups, and its p-value, by an analysis of variance."""
        sizes = np.bincount(group, self.present)
        episodes, groups, columns = sizes.sum(), np.count_nonzero(sizes), self.vectors.shape[1]
        if not 1 < groups < episodes:
            return 0.0, 1.0
        between = (np.square(group_sums(self.vectors, group)).sum(1) / sizes.clip(1)).sum()
        within = max(episodes - between, 1e-9) / (episodes - groups)
        ratio = between / (groups - 1) / within
        return max(1 - within, 0), float(fdtrc((groups - 1) * columns, (episodes - groups) * columns, ratio))


@dataclass(frozen=True)
class Description:
    """What the search for dependence knows of a log. Every array has one row an episode, and may have no columns."""

    goal: np.ndarray
    context: np.ndarray  # the features that all of an episode's candidates have in common
    inputs: np.ndarray  # the means of the predictions, the features and the base scores
    error: np.ndarray  # the mean of realised minus predicted
    slopes: np.ndarray  # how the outcomes that the base score missed vary with each input
    level: np.ndarray  # the mean outcome
    has_choice: NDArray[np.bool_]

    @classmethod
    def of(cls, log: Log) -> Self:
        values, base = centred(log.values.astype(float), log.mask), centred(ranks(log.base_scores, log.mask), log.mask)
        values /= np.linalg.norm(values, axis=1, keepdims=True).clip(1e-100)
        missed = (values - base * np.vdot(values, base) / (np.vdot(base, base) or 1)).astype(np.float32)
        given = [each for each in (log.predicted, log.features) if each is not None]
        goal = context = error = np.empty((len(values), 0))
        if log.predicted is not None and log.goal is not None:
            goal = log.goal
            if log.realised is not None:
                error = real_means(log.realised, log.mask) - real_means(log.predicted, log.mask)
                error = error[:, _above_rounding(error, log.realised) & _is_smooth(log.realised)]
        if log.features is not None:
            context = log.features[np.arange(len(values)), log.mask.argmax(1)]
            shared = (_sample(log.features) == _sample(context)[:, None]) | ~_sample(log.mask)[..., None]
            context = context[:, shared.all((0, 1)) & _is_smooth(log.features)]
        inputs, slopes = [], []
        for each in (*given, log.base_scores[..., None]):
            means = real_means(each, log.mask)
            inputs.append(means[:, _is_smooth(each) & _above_rounding(means, each)])
        for each in (*given, base[..., None]):
            slope = (missed[:, None] @ each)[:, 0]
            slopes.append(slope[:, _above_rounding(slope, each)])
        return cls(
            goal=goal,
            context=context,
            inputs=np.hstack(inputs),
            error=error,
            slopes=np.hstack(slopes),
            level=real_means(log.values[..., None], log.mask),
            has_choice=varies(log.values, log.mask),
        )

    def merged(self, group: NDArray[np.intp]) -> "Description":
        """Return the description of the groups, each as the mean of its episodes."""
        sizes, choices = np.bincount(group)[:, None], np.bincount(group, self.has_choice)[:, None]
        means = {
            name: group_sums(getattr(self, name), group) / sizes for name in ("goal", "context", "inputs", "level")
        }
        for name in ("error", "slopes"):
            means[name] = group_sums(getattr(self, name) * self.has_choice[:, None], group) / choices.clip(1)
        return Description(**means, has_choice=choices[:, 0] > 0)

    def outcome_summaries(self) -> list[Summary]:
        every = np.ones_like(self.has_choice)
        found = [Summary.of(each, self.has_choice, misleads=True) for each in (self.error, self.slopes)]
        return [each for each in (*found, Summary.of(self.level, every, misleads=False)) if each]

    def input_summaries(self) -> list[Summary]:
        every = np.ones_like(self.has_choice)
        found = (Summary.of(each, every, misleads=False) for each in (self.goal, self.context, self.inputs))
        return [each for each in found if each]


def standardised(columns: np.ndarray) -> np.ndarray:
    """Return the `columns` [N, any] that vary, centred and of one scale, in at most `MOST_COLUMNS` dimensions."""
    if not columns.size:
        return columns
    low, middle, high = np.quantile(_sample(columns).astype(float), [0.16, 0.5, 0.84], axis=0)
    spread = np.where(high > low, (high - low) / 2, columns.std(0, dtype=float))
    kept = spread > 1e-12 * np.abs(middle)
    points = (columns[:, kept] - middle[kept]) / spread[kept]
    if (width := points.shape[1]) > MOST_COLUMNS:
        points = points @ np.random.default_rng(0).normal(0, width**-0.5, (width, MOST_COLUMNS))
    return points


def group_sums(columns: np.ndarray, group: NDArray[np.intp]) -> np.ndarray:
    return csr_array((np.ones(len(group)), (group, np.arange(len(group))))) @ columns


def _is_smooth(array: np.ndarray) -> NDArray[np.bool_]:
    """Return False for the columns of whole numbers. Those are counts or categories, which repeat by chance."""
    sample = _sample(array)
    return ((sample != sample.round()) | (np.abs(sample) > 1e5)).any((0, 1))


def _above_rounding(derived: np.ndarray, source: np.ndarray) -> NDArray[np.bool_]:
    return derived.std(0, dtype=float) > ROUNDING * np.finfo(source.dtype).eps * np.abs(_sample(source)).mean((0, 1))


def _sample(array: np.ndarray) -> np.ndarray:
    return array[:: len(array) // SAMPLE_EPISODES + 1]
