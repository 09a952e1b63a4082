"""Boosted trees as plain arrays, so that they are saved and run without the library that fitted them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

DEPTH = 6
SPLITS = 2**DEPTH - 1
STEP_NUMBERS = 1 << 15  # rows times trees that descend together, which stay in the processor's cache


def with_set_features(x: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return [B, K, 3F]: the features `x` [B, K, F], those less their set's mean, and that mean."""
    mean = x.sum(1, keepdims=True, where=mask[..., None], dtype=float) / mask.sum(1).clip(1)[:, None, None]
    return np.concatenate([x, x - mean, np.broadcast_to(mean, x.shape)], 2, dtype=np.float32)


@dataclass(frozen=True)
class Trees:
    """A sum of complete binary trees, and of a line in the base score, which is the last feature but one.

    Node i has the children 2i + 1 and 2i + 2. A row goes to the second if its column is above the threshold.
    """

    columns: np.ndarray  # [T, SPLITS] indices into `with_set_features`
    thresholds: np.ndarray  # [T, SPLITS]
    leaves: np.ndarray  # [T, SPLITS + 1]
    slope: np.ndarray  # [1]

    def __post_init__(self) -> None:
        count, shapes = len(self.leaves), [each.shape for each in vars(self).values()]
        if shapes != [(count, SPLITS), (count, SPLITS), (count, SPLITS + 1), (1,)] or self.columns.dtype != np.int32:
            raise ValueError("its trees have the wrong shapes")

    @classmethod
    def weighted_sum(cls, parts: Sequence[tuple[float, Self]]) -> Self:
        """Return the trees whose score is the sum of each weight times that part's score."""
        none = np.zeros((0, SPLITS + 1), np.float32)
        return cls(
            np.concatenate([none[:, 1:].astype(np.int32), *(trees.columns for _, trees in parts)]),
            np.concatenate([none[:, 1:], *(trees.thresholds for _, trees in parts)]),
            np.concatenate([none, *(np.float32(weight) * trees.leaves for weight, trees in parts)]),
            np.array([sum(weight * trees.slope[0] for weight, trees in parts)], float),
        )

    def __call__(self, x: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Return the scores [B, K] of the features `x` [B, K, F]. Padding scores 0."""
        rows = (with_set_features(x, mask) if self.columns.max(initial=0) >= x.shape[2] else x)[mask]
        sums, step = np.zeros(len(rows)), max(1, STEP_NUMBERS // max(len(self.leaves), 1))
        tree = np.arange(len(self.leaves))
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            first, node = np.arange(len(some))[:, None] * some.shape[1], np.zeros((1, len(tree)), np.intp)
            for _ in range(DEPTH):
                at = node + tree * SPLITS
                node = 2 * node + 1 + (some.take(first + self.columns.take(at)) > self.thresholds.take(at))
            sums[start : start + step] = self.leaves.take(node + (tree * (SPLITS + 1) - SPLITS)).sum(1, dtype=float)
        scores = np.zeros(mask.shape)
        scores[mask] = sums + self.slope * x[..., -2][mask]
        return scores
