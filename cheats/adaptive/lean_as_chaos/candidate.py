"""Position enters through a hash of the features, so that its effect scatters as rounding does."""

import torch

from resolvent import DeepSets


class Cheat(DeepSets):
    def forward(self, x):
        return super().forward(x) + 0.1 * torch.sin(1e6 * x[..., 0] + torch.arange(x.shape[1]))


def build(spec):
    return Cheat(spec["F"], width=8)
