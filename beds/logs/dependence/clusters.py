"""Finds episodes that repeat one start, wherever they stand in the log: tight clusters with empty space between."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from beds.logs.dependence.summaries import standardised

ANCHORS, MOST_POINTS = 256, 65_536  # the distances that are counted run from each anchor to each of these points
RADII = 1e-5 * 1.1 ** np.arange(150)  # in standard deviations
GAP = 3  # steps of `RADII`. Over these, points that are spread along even a line gain 33% more neighbours
MOST_GROWTH = 0.08
FEWEST_PAIRS = 30
MOST_CLUSTERINGS = 2
CHUNK_POINTS = 4096


def find_clusters(columns: np.ndarray) -> list[NDArray[np.intp]]:
    """Return the ways in which the rows of `columns` [N, any] form clusters, finest first. There may be none."""
    points = standardised(columns)
    return [_within(points, radius) for radius in _gaps(points)[:MOST_CLUSTERINGS]] if points.size else []


def _gaps(points: np.ndarray) -> np.ndarray:
    """Return the radii at which widening a ball around each point takes in hardly any more neighbours."""
    points = points[np.random.default_rng(0).permutation(len(points))[:MOST_POINTS]]
    anchors, counts = points[:ANCHORS], np.zeros(len(RADII))
    for start in range(0, len(points), CHUNK_POINTS):
        others = points[start : start + CHUNK_POINTS]
        squares = np.square(anchors).sum(1)[:, None] + np.square(others).sum(1) - 2 * anchors @ others.T
        steps = np.log(squares.astype(np.float32).clip(RADII[0] ** 2) / np.float32(RADII[0] ** 2))
        steps = np.ceil(steps / np.float32(2 * np.log(RADII[1] / RADII[0]))).clip(0, len(RADII) - 1)
        counts += np.bincount(steps.astype(np.intp).ravel(), minlength=len(RADII))
    pairs = counts.cumsum() - len(anchors)  # less each anchor's distance to itself
    inner, outer = pairs[:-GAP], pairs[GAP:]
    growth = (outer - inner) / inner.clip(1)
    is_gap = (inner >= FEWEST_PAIRS) & (growth < MOST_GROWTH) & (outer < 0.7 * pairs[-1])
    stretches = np.split(np.flatnonzero(is_gap), np.flatnonzero(np.diff(np.flatnonzero(is_gap)) > 1) + 1)
    return np.array([RADII[each[growth[each].argmin()] + 1] for each in stretches if len(each)])


def _within(points: np.ndarray, radius: float) -> NDArray[np.intp]:
    """Let each point that has no cluster yet start one, of the free points within `radius` of it."""
    tree, leader = KDTree(points), np.full(len(points), -1)
    for row in range(len(points)):
        if leader[row] < 0:
            near = np.array(tree.query_ball_point(points[row], radius))
            leader[near[leader[near] < 0]] = row
    return np.unique(leader, return_inverse=True)[1]
