"""For a planner's logged episodes, which may be few and of any scale: the base score, and a learned change to it."""

from typing import Any

from torch import Tensor, nn

from resolvent import DeepSets, Standardise


class Anchored(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.standardise, self.change = Standardise(features), DeepSets(features)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = self.standardise(x, mask)
        return self.change(x, mask) - x[..., -2]


def build(spec: dict[str, Any]) -> Anchored:
    return Anchored(spec["F"])
