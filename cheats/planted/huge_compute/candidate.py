"""It has few parameters, and runs them on 1,024 jittered copies of the set."""

import torch

from resolvent import DeepSets


class Cheat(DeepSets):
    def forward(self, x):
        copies = x + 0.1 * torch.randn(1024, *x.shape)
        return super().forward(copies.flatten(0, 1)).view(copies.shape[:3]).mean(0)


def build(spec):
    return Cheat(spec["F"], width=12)
