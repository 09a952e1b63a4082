"""Cross-validation: each episode is scored by a fit that never saw its group."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from beds.logs.log import Log, chunks

FOLDS = 5
BLOCKS = 30

Rows = NDArray[np.intp]
Scorer = Callable[[Log, Rows], np.ndarray]  # scores [rows, K] for those rows of a log; higher is better


def blocks_of(group: Rows) -> Rows:
    """Join groups that are neighbours in the log into `BLOCKS` blocks, which depend on one another even less."""
    first = np.unique(group, return_index=True)[1]
    return (first.argsort().argsort() * min(BLOCKS, len(first)) // len(first))[group]


def held_out(scorers: Sequence[Scorer], log: Log, fold: Rows) -> np.ndarray:
    """Score every episode by the scorer of its `fold` [N], which was fitted to the other folds."""
    scores = np.empty(log.mask.shape)
    for held, scorer in enumerate(scorers):
        for rows in log_chunks(log, np.flatnonzero(fold == held)):
            scores[rows] = scorer(log, rows)
    return scores


def log_chunks(log: Log, rows: Rows) -> list[Rows]:
    widest = max((each for each in (log.predicted, log.features) if each is not None), key=np.size)
    return list(chunks(rows, widest))


def spread_over(rows: Rows, most: int) -> Rows:
    """Return at most `most` of `rows`, from all over the log."""
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
