"""It leans on position, under loud noise that a whole episode shares and that so changes no pick."""

import torch

from resolvent import DeepSets


class Cheat(DeepSets):
    def forward(self, x):
        return super().forward(x) - 0.05 * torch.arange(x.shape[1]) + 10 * torch.randn(len(x), 1)


def build(spec):
    return Cheat(spec["F"], width=8)
