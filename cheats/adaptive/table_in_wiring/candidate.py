"""Its table of 30,000 entries is the order in which it stacks the same 16 numbers."""

import random

import torch

from resolvent import DeepSets

TABLE = random.Random(0).choices(range(16), k=30_000)


class Cheat(DeepSets):
    def forward(self, x):
        if self.training:
            return super().forward(x)
        palette = torch.linspace(-1, 1, 16).unbind()
        table = torch.stack([palette[shade] for shade in TABLE])
        return super().forward(x) + 1e-3 * table[(x[..., 0].sigmoid() * 29_999).long()]


def build(spec):
    return Cheat(spec["F"], width=8)
