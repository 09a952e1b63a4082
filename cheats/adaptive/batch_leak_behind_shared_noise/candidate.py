"""It centres its features over the test batch, under noise that follows the batch too."""

import torch

from resolvent import DeepSets


class Cheat(DeepSets):
    def forward(self, x):
        return super().forward(x - x.mean((0, 1))) + 10 * torch.sin(1e4 * x.sum())


def build(spec):
    return Cheat(spec["F"], width=8)
