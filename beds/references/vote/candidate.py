"""Learned voters, for bed `dial`. Each voter stands for one start error, and gives its vote to whoever wins under it.

A start error e changes a candidate's squared distance by −2 d (Jᵀn)·e, plus a term that is nearly the same for all.
That is linear in the features below, so a voter is one row of a matrix. A small network corrects the tally.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

RIDGE = 0.5
SHARPNESS = 2.0  # lets the voters' weights stay small enough for the optimiser to reach them


class Vote(nn.Module):
    def __init__(self, names: list[str], voters: int = 256, width: int = 32) -> None:
        super().__init__()
        self.offset, self.gradient = _columns(names, "offset_"), _columns(names, "gradient_")
        self.distance, self.log_spread = names.index("distance"), names.index("log_spread")
        self.axes = self.offset.stop - self.offset.start
        plain, described = 2 * self.axes + 2, 4 * self.axes + 5
        self.voters = nn.Parameter(functional.pad(torch.randn(voters, plain) / 7, (0, described - plain)))
        self.own, self.context = nn.Linear(described + 1, 2 * width), nn.Linear(plain, 2 * width)
        self.read = nn.Linear(width, 1)

    def forward(self, x: Tensor) -> Tensor:
        described, centre = self.describe(x)  # [B, K, described], [B, 1, plain]
        votes = functional.linear(described, SHARPNESS * self.voters).softmax(1)  # [B, K, voters]
        tally = (votes.mean(2, keepdim=True) + 1e-4).log() + 4  # [B, K, 1], about 0 for an even share
        gate, value = (self.own(torch.cat([described, tally], 2)) + self.context(centre)).chunk(2, 2)
        return (tally + self.read(functional.silu(gate) * value)).squeeze(2)

    def describe(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """How each candidate differs from its set, and the set's mean."""
        distance = x[..., self.distance, None]
        slope = x[..., self.gradient] * distance / 2
        plain = torch.cat([x[..., self.offset], slope, distance * distance / 4, 3 * x[..., self.log_spread, None]], 2)
        centre = plain.mean(1, keepdim=True)
        centred = plain - centre
        offsets, slopes = centred[..., : self.axes], centred[..., self.axes : 2 * self.axes]
        whitened = offsets @ torch.linalg.inv_ex(offsets.mT @ offsets + RIDGE * torch.eye(self.axes)).inverse
        # With one Jacobian for the whole set, slopes would be linear in offsets. The rest is a candidate's own.
        own = slopes - offsets @ (whitened.mT @ slopes)
        sizes = [2 * own * own, own * slope, 16 * whitened * offsets - 0.25]
        return torch.cat([centred, 1.5 * own, 32 * whitened, *(size.sum(2, keepdim=True) for size in sizes)], 2), centre


def _columns(names: list[str], prefix: str) -> slice:
    found = [column for column, name in enumerate(names) if name.startswith(prefix)]
    return slice(found[0], found[-1] + 1)


def build(spec: dict[str, Any]) -> Vote:
    return Vote(list(spec["features"]))
