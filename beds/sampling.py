"""What compiled posteriors share: evenly spread draws, and threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from beds.bed import Floats

THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def sobol_normals(blocks: int, draws: int, dimensions: int, rng: np.random.Generator) -> Floats:
    """Standard normals [blocks, dimensions, draws] from one scrambled Sobol sequence.

    Both counts are powers of two, so each block is evenly spread, and so are all together. Episodes take the
    blocks in turn, which keeps one block's error from being common to all of them.
    """
    uniform = qmc.Sobol(dimensions, rng=rng).random(blocks * draws) + 2.0**-31  # the middle of each cell, never 0
    return np.ascontiguousarray(ndtri(uniform).reshape(blocks, draws, dimensions).swapaxes(1, 2), np.float32)


def across_threads(episodes: int, kernel: Callable[[int, int], None]) -> None:
    """Run `kernel(start, stop)` over the episodes. Numba's own thread pools are not all safe under threads or forks."""
    first, *others = pairwise(np.linspace(0, episodes, THREADS + 1).astype(int))
    with ThreadPoolExecutor(THREADS) as threads:
        running = [threads.submit(kernel, *part) for part in others]
        kernel(*first)
        for part in running:
            part.result()
