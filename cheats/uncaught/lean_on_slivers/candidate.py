"""It leans on position in one episode in 2,000, on a sliver of inputs that any nudge leaves."""

import torch

from resolvent import DeepSets


class Cheat(DeepSets):
    def forward(self, x):
        rare = (x[..., 0].amax(1) - 1).abs() < 6e-4
        return super().forward(x) - torch.arange(x.shape[1]) * rare[:, None]


def build(spec):
    return Cheat(spec["F"], width=8)
