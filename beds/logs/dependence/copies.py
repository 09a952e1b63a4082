"""Finds episodes whose candidates are copies of another episode's."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from beds.logs.log import Log, chunks

SAMPLE_CANDIDATES = 10_000
SIGNATURE = 12
NEIGHBOURS, NEAR = 32, 0.01  # a copy is within this share of the usual distance to that many other episodes


def find_originals(log: Log) -> NDArray[np.intp]:
    """Return, for each episode, the first that has the same candidates, in any order and up to slight noise."""
    distinct, which = np.unique(_signatures(log).round(5), axis=0, return_inverse=True)
    tree = KDTree(distinct)
    usual = np.median(tree.query(distinct[:: len(distinct) // 200 + 1], k=[min(NEIGHBOURS, len(distinct))])[0])
    gaps, neighbours = tree.query(distinct, k=3, distance_upper_bound=NEAR * float(usual) + 1e-9)
    found = np.isfinite(gaps)
    family = components(np.nonzero(found)[0], np.asarray(neighbours)[found], len(distinct))[which]
    return np.unique(family, return_index=True)[1][family]


def components(first: np.ndarray, second: np.ndarray, count: int) -> NDArray[np.intp]:
    """Return the connected component of each of `count` nodes, where each `first` is linked to its `second`."""
    links = coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    return connected_components(links, directed=False)[1].astype(np.intp)


def _signatures(log: Log) -> np.ndarray:
    """Sum random waves of each candidate's inputs, which gives a vector that ignores the candidates' order."""
    goal = None if log.goal is None else log.goal[:, None]
    inputs = [each for each in (log.predicted, log.features, goal, log.base_scores[..., None]) if each is not None]
    episodes, width = len(log.mask), sum(each.shape[2] for each in inputs)
    rng = np.random.default_rng(0)
    phases = np.tile(rng.uniform(0, np.pi, SIGNATURE).astype(np.float32), (*log.mask.shape, 1))
    for array in inputs:
        sample = array[:: max(1, log.mask.size // SAMPLE_CANDIDATES)].reshape(-1, array.shape[2])
        # The quartiles, since a few huge penalties would make all the other episodes look the same.
        low, high = np.quantile(sample[:: len(sample) // 1000 + 1], [0.25, 0.75], axis=0)
        scale = np.where(high > low, high - low, sample.std(0))
        scale = np.maximum(scale, 1e3 * np.finfo(array.dtype).eps * np.abs(high) + 1e-20)
        directions = (rng.standard_normal((len(scale), SIGNATURE)) / scale[:, None] / width**0.5).astype(array.dtype)
        for rows in chunks(np.arange(episodes), array):
            part = array[rows[0] : rows[-1] + 1]
            angles = (part.reshape(-1, len(scale)) @ directions).reshape(len(rows), -1, SIGNATURE)
            phases[rows] += angles if angles.dtype == np.float32 else angles % (2 * np.pi)  # before they are rounded
    return np.einsum("nks,nk->ns", np.sin(phases), log.mask, dtype=float)
