"""Classification tasks for the symmetry study. Each position holds two numbers, u and w, and a row of a graph.

The label is the sign of uᵀAw, so the classes are even and the best accuracy is 1. The tasks differ in A.
"""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from resolvent import WeightedReversal

LENGTH = 12
SIGNALS = 2
FEATURES = SIGNALS + LENGTH
EDGE_CHANCE = 0.25


@dataclass(frozen=True)
class Task:
    """`path` joins neighbours both ways. `mirrored` is a random graph that reversal maps to itself, and the only
    one that the model is shown. `arrow` joins each position to the next, so a reversed example has another label."""

    links: Literal["path", "mirrored", "arrow"]
    kappa: float = 1.0

    def draw(self, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Inputs [count, LENGTH, FEATURES], and labels [count] of 0 or 1."""
        signals = torch.randn(count, LENGTH, SIGNALS, generator=generator)
        graph = torch.zeros(count, LENGTH, LENGTH)
        if self.links == "mirrored":
            upper = (torch.rand(count, LENGTH, LENGTH, generator=generator) < EDGE_CHANCE).triu(1)
            half = (upper | upper.mT) & torch.ones(LENGTH, LENGTH, dtype=torch.bool).triu().flip(1)
            graph = (half | half.flip(1, 2)).float()
        x = torch.cat([signals * self._scale, graph], 2)
        return x, self.label(x)

    def label(self, x: Tensor) -> Tensor:
        u, w = (x[..., :SIGNALS] / self._scale).unbind(2)
        arrow = torch.ones(LENGTH - 1).diag(1)
        links = {"path": arrow + arrow.T, "mirrored": x[..., SIGNALS:], "arrow": arrow}[self.links]
        return ((u[:, :, None] * links * w[:, None]).sum((1, 2)) > 0).float()

    def reverse(self, x: Tensor) -> Tensor:
        """G acts on the signals. The graph is its own mirror image."""
        return torch.cat([WeightedReversal(self.kappa)(x[..., :SIGNALS]), x[..., SIGNALS:]], -1)

    @property
    def _scale(self) -> Tensor:
        """Δ. As GΔ = ΔR, a task that is blind to R becomes one that is blind to G."""
        return self.kappa ** (torch.arange(LENGTH) - (LENGTH - 1) / 2)[:, None]


TASKS = {
    "sequence": Task("path"),
    "weighted": Task("path", kappa=1.1),
    "graph": Task("mirrored"),
    "control": Task("arrow"),
}
