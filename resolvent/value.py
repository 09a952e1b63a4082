"""An ensemble of small networks that estimates the cost still to come from a state."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import silu

Layer = tuple[Tensor, Tensor]  # weights [members, inputs, outputs] and biases [members, 1, outputs]


def run_members(layers: Sequence[Layer], inputs: Tensor) -> Tensor:
    """Return each member's estimates [members, N] for its own `inputs` [members, N, D]."""
    for weight, bias in layers[:-1]:
        inputs = silu(torch.baddbmm(bias, inputs, weight))
    weight, bias = layers[-1]
    return torch.baddbmm(bias, inputs, weight)[..., 0]


@dataclass(frozen=True, eq=False)
class Value:
    """The cost still to come, in standard deviations of the costs that it was fitted to.

    `centre` [D] is subtracted from a state before the first of `layers`.
    """

    centre: Tensor
    layers: tuple[Layer, ...]

    def __post_init__(self) -> None:
        members, width = len(self.layers[0][0]), len(self.centre)
        for weight, bias in self.layers:
            if weight.ndim != 3 or weight.shape[:2] != (members, width) or bias.shape != (members, 1, weight.shape[2]):
                raise ValueError("the shapes of its layers do not fit together")
            width = weight.shape[2]
        if self.centre.ndim != 1 or width != 1 or not members:
            raise ValueError("its layers do not give one number for each state")

    def __call__(self, states: Tensor) -> Tensor:
        """Return a cautious estimate [N] for `states` [N, D]: the members' mean plus their standard deviation.

        A planner seeks out the states whose cost is underestimated. The members disagree there, which offsets that.
        """
        inputs = (states - self.centre).float()
        estimates = run_members(self.layers, inputs.expand(self.layers[0][0].shape[0], -1, -1))
        mean = estimates.mean(0)
        return mean.add_(torch.linalg.vector_norm(estimates - mean, dim=0), alpha=estimates.shape[0] ** -0.5)

    def to(self, device: torch.device) -> "Value":
        return Value(self.centre.to(device), tuple((w.to(device), b.to(device)) for w, b in self.layers))

    def tensors(self) -> dict[str, Tensor]:
        named = {"centre": self.centre}
        for index, (weight, bias) in enumerate(self.layers):
            named |= {f"layers.{index}.weight": weight, f"layers.{index}.bias": bias}
        return named

    @classmethod
    def from_tensors(cls, named: dict[str, Tensor]) -> "Value":
        """Invert `tensors`. Raises `KeyError`, `IndexError` or `ValueError` if they do not make a value."""
        if not all(tensor.dtype == torch.float32 and tensor.isfinite().all() for tensor in named.values()):
            raise ValueError("it holds numbers that are not finite float32")
        layers = ((named[f"layers.{i}.weight"], named[f"layers.{i}.bias"]) for i in range(len(named) // 2))
        return cls(named["centre"], tuple(layers))
