"""The base score plus a weighted sum of the features: hard to beat when episodes are few."""

from typing import Any

import torch
from torch import Tensor, nn

from resolvent import Standardise


class Linear(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.standardise, self.weights = Standardise(features), nn.Parameter(torch.zeros(features))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = self.standardise(x, mask)
        return x @ self.weights - x[..., -2]


def build(spec: dict[str, Any]) -> Linear:
    return Linear(spec["F"])
