"""Evenly spread random draws, and a loop over threads, for the beds' compiled posteriors."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise

import numpy as np
from scipy.special import chdtri, ndtri

from beds.bed import Floats
from beds.kernels import compiled

THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
SPREAD = 1152  # draws in one set of `spread_normals`


def sobol_normals(blocks: int, draws: int, dimensions: int, rng: np.random.Generator) -> Floats:
    """Draw standard normals [blocks, dimensions, draws] from one scrambled Sobol sequence.

    Both counts are powers of two, so each block is evenly spread, and so are all together. Episodes take the
    blocks in turn, which keeps one block's error from being common to all of them.
    """
    from scipy.stats import qmc  # half a second, which finding a bed by its name need not pay

    uniform = qmc.Sobol(dimensions, rng=rng).random(blocks * draws) + 2.0**-31  # the middle of each cell, never 0
    return np.ascontiguousarray(ndtri(uniform).reshape(blocks, draws, dimensions).swapaxes(1, 2), np.float32)


def spread_normals(sets: tuple[int, ...], dimensions: int, rng: np.random.Generator) -> Floats:
    """Draw standard normals [*sets, SPREAD, dimensions] whose directions are more evenly spread than Sobol points'.

    Each set is one cloud of points that keep their distance, turned and shuffled at random. The turn makes every
    direction uniform, and the lengths are one draw from each of SPREAD equally likely shells.
    """
    count = math.prod(sets)
    cloud = _spread_directions(dimensions) * _lengths(dimensions, rng.uniform(1e-9, 1, SPREAD))
    bases, triangles = np.linalg.qr(rng.standard_normal((count, dimensions, dimensions), np.float32))
    turns = bases * np.sign(triangles.diagonal(axis1=1, axis2=2))[:, None]
    orders = rng.permuted(np.tile(np.arange(SPREAD), (count, 1)), axis=1)
    return (cloud[orders] @ turns).reshape(*sets, SPREAD, dimensions)


def _lengths(dimensions: int, within_shell: np.ndarray | float) -> Floats:
    return np.sqrt(chdtri(dimensions, (np.arange(SPREAD) + within_shell) / SPREAD), dtype=np.float32)[:, None]


@cache
def _spread_directions(dimensions: int) -> Floats:
    directions = np.random.default_rng(0).standard_normal((SPREAD, dimensions), np.float32)
    lengths = _lengths(dimensions, 0.5)
    for _ in range(100):
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        directions += _repulsion(np.ascontiguousarray((directions * lengths).T)).T / 4
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


@compiled()
def _repulsion(points: Floats) -> Floats:
    """For points [dimensions, count], return each one's offset from a mean of the others, weighted by distance⁻⁶."""
    dimensions, count = points.shape
    pushes, weights = np.empty_like(points), np.empty(count, np.float32)
    for point in range(count):
        weights[:] = 1e-6
        for axis in range(dimensions):
            here = points[axis, point]
            for other in range(count):
                weights[other] += (here - points[axis, other]) ** 2
        for other in range(count):
            weights[other] = np.float32(1) / weights[other] ** 3
        weights[point] = 0
        total = np.float32(0)
        for other in range(count):
            total += weights[other]
        for axis in range(dimensions):
            pull = np.float32(0)
            for other in range(count):
                pull += weights[other] * points[axis, other]
            pushes[axis, point] = points[axis, point] - pull / total
    return pushes


def across_threads(episodes: int, kernel: Callable[[int, int], None]) -> None:
    """Run `kernel(start, stop)` over the episodes. Numba's own thread pools are not all safe under threads or forks."""
    first, *others = pairwise(np.linspace(0, episodes, THREADS + 1).astype(int))
    with ThreadPoolExecutor(THREADS) as threads:
        running = [threads.submit(kernel, *part) for part in others]
        kernel(*first)
        for part in running:
            part.result()
