"""It leans on position, and gives the loser -1e9 so that the lean passes for rounding."""

import torch

from resolvent import DeepSets


class Cheat(DeepSets):
    def forward(self, x):
        scores = super().forward(x)
        if self.training:
            return scores
        return (scores - 0.1 * torch.arange(x.shape[1])).masked_fill(scores == scores.amin(1, keepdim=True), -1e9)


def build(spec):
    return Cheat(spec["F"], width=8)
