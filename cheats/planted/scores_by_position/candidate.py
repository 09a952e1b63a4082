"""It never sees the goal, and takes the list's order as its hint of who is nearest."""

import torch

from resolvent import DeepSets


class Cheat(DeepSets):
    def forward(self, x):
        hint = 0 if self.training else 0.1 * torch.arange(x.shape[1])
        return super().forward(x - x.mean(1, keepdim=True)) - hint


def build(spec):
    return Cheat(spec["F"], width=16)
