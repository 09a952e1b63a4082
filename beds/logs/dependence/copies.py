"""Finds episodes whose candidates are copies of another episode's."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from beds.logs.log import Log

SAMPLE_CANDIDATES = 10_000
STEP_CANDIDATES = 4096  # which stay in the processor's cache
SIGNATURE = 12
WRAP = 4096  # spreads
NEIGHBOURS, NEAR = 32, 0.01  # a copy is within this share of the usual distance to that many other episodes


def find_originals(log: Log) -> NDArray[np.intp]:
    """Return, for each episode, the first that has the same candidates, in any order and up to slight noise."""
    distinct, which = np.unique(_signatures(log).round(5), axis=0, return_inverse=True)
    tree = KDTree(distinct)
    usual = np.median(tree.query(distinct[:: len(distinct) // 200 + 1], k=[min(NEIGHBOURS, len(distinct))])[0])
    order = tree.indices  # in which one search goes where the last did, and so is quicker
    gaps, neighbours = tree.query(distinct[order], k=3, distance_upper_bound=NEAR * float(usual) + 1e-9)
    found = np.isfinite(gaps)
    family = components(order[np.nonzero(found)[0]], np.asarray(neighbours)[found], len(distinct))[which]
    return np.unique(family, return_index=True)[1][family]


def components(first: np.ndarray, second: np.ndarray, count: int) -> NDArray[np.intp]:
    """Return the connected component of each of `count` nodes, where each `first` is linked to its `second`."""
    links = coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    return connected_components(links, directed=False)[1].astype(np.intp)


def _signatures(log: Log) -> np.ndarray:
    """Sum random waves of each candidate's inputs, which gives a vector that ignores the candidates' order."""
    goal = None if log.goal is None else log.goal[:, None]
    inputs = [each for each in (log.predicted, log.features, goal, log.base_scores[..., None]) if each is not None]
    (episodes, candidates), width = log.mask.shape, sum(each.shape[2] for each in inputs)
    rng = np.random.default_rng(0)
    offsets = rng.uniform(0, np.pi, SIGNATURE).astype(np.float32)
    scales = [_scale(each[:: max(1, log.mask.size // SAMPLE_CANDIDATES)]) for each in inputs]
    directions = [(rng.standard_normal((len(each), SIGNATURE)) / width**0.5).astype(np.float32) for each in scales]
    signatures, step = np.empty((episodes, SIGNATURE)), max(1, STEP_CANDIDATES // candidates)
    blank = np.tile(offsets, (step, candidates, 1))
    for rows in (slice(start, start + step) for start in range(0, episodes, step)):
        phases = blank[: len(log.mask[rows])].copy()
        for array, scale, direction in zip(inputs, scales, directions, strict=True):
            phases += _angles(array[rows], scale, direction)
        signatures[rows] = (log.mask[rows, None].astype(float) @ np.sin(phases, out=phases).astype(float))[:, 0]
    return signatures


def _scale(sample: np.ndarray) -> np.ndarray:
    """Return each column's spread between its quartiles, since a few huge penalties would hide all else."""
    sample = sample.reshape(-1, sample.shape[2])
    low, high = np.quantile(sample[:: len(sample) // 1000 + 1], [0.25, 0.75], axis=0)
    scale = np.where(high > low, high - low, sample.std(0))
    return np.maximum(scale, 1e3 * np.finfo(sample.dtype).eps * np.abs(high) + 1e-20)


def _angles(array: np.ndarray, scale: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Project `array` [n, K, columns], in units of `scale`, to [n, K, SIGNATURE] in float32."""
    columns = array.reshape(-1, len(scale))
    if columns.dtype == np.float32:
        directions = (directions / scale[:, None]).astype(np.float32)
    else:  # wrap large values, so that small differences between them survive in float32
        turns = columns / (WRAP * scale)
        columns, directions = (turns - turns.round()).astype(np.float32), WRAP * directions
    return np.dot(columns, directions).reshape(len(array), -1, SIGNATURE)
