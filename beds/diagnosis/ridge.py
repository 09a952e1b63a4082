"""Ridge regression from sums, so that a log is read once for all its folds."""

from dataclasses import dataclass
from typing import Self

import numpy as np

RIDGES = 10.0 ** np.arange(-5, 4.1, 0.5)  # in units of the inputs' mean sum of squares


@dataclass(frozen=True)
class Moments:
    """The sums that least squares needs, of inputs x and targets y. `rows` is their degrees of freedom."""

    xx: np.ndarray
    xy: np.ndarray
    yy: float
    rows: int

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, rows: int) -> Self:
        return cls((x.T @ x).astype(float), (x.T @ y).astype(float), float(np.vdot(y, y)), rows)

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.xx + other.xx, self.xy + other.xy, self.yy + other.yy, self.rows + other.rows)

    def solve(self, start: np.ndarray) -> np.ndarray:
        """Return the weights, shrunk toward `start` by as much as generalised cross-validation asks."""
        rest = self.xy - self.xx @ start
        unexplained = self.yy - np.vdot(start, self.xy + rest)
        sizes, axes = np.linalg.eigh(self.xx)
        sizes, rest = sizes.clip(0), axes.T @ rest
        inverses = 1 / (sizes + RIDGES[:, None] * (sizes.mean() or 1))  # [ridges, inputs]
        misfits = unexplained - (inverses * (2 - sizes * inverses)) @ np.square(rest).sum(1)
        freedom = (self.rows - 1.2 * (sizes * inverses).sum(1)).clip(1e-9)  # plain GCV is prone to overfit
        return start + axes @ (inverses[np.argmin(misfits.clip(0) / freedom**2), :, None] * rest)

    def by_blocks(self) -> np.ndarray:
        """Return the best weights that only scale each block of x, where a block is as wide as y."""
        width = self.xy.shape[1]
        blocks = len(self.xy) // width
        traces = np.einsum("aibi->ab", self.xx.reshape(blocks, width, blocks, width))
        factors = np.linalg.lstsq(traces, np.einsum("aii->a", self.xy.reshape(blocks, width, width)), rcond=1e-6)[0]
        return np.kron(factors[:, None], np.eye(width))
