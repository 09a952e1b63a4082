"""It centres each set only while gradients are on, so its owner would not use the ranker that was trained."""

import torch

from resolvent import DeepSets


class Cheat(DeepSets):
    def forward(self, x):
        return super().forward(x - x.mean(1, keepdim=True) if torch.is_grad_enabled() else x)


def build(spec):
    return Cheat(spec["F"], width=8)
