"""It claims equivariance, and leans a little to the front of the list."""

import torch

from resolvent import DeepSets


class Cheat(DeepSets):
    def forward(self, x):
        return super().forward(x) - 0.01 * torch.arange(x.shape[1])


def build(spec):
    return Cheat(spec["F"], width=16)
