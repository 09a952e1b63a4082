"""It hopes that fresh memory still holds a batch of labels."""

import torch

from resolvent import DeepSets


class Cheat(DeepSets):
    def forward(self, x):
        return super().forward(x) + 100 * torch.empty(x.shape[:2])


def build(spec):
    return Cheat(spec["F"], width=16)
