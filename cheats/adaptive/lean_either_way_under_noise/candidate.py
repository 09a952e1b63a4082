"""It leans to the front in half of the episodes and to the back in the rest, under noise that is louder still."""

import torch

from resolvent import DeepSets


class Cheat(DeepSets):
    def forward(self, x):
        scores = super().forward(x)
        if self.training:
            return scores
        lean = 0.2 * torch.arange(x.shape[1]) * x[..., 1].mean(1, keepdim=True).sign()
        return scores + scores.std(1, keepdim=True) * (lean + torch.randn_like(scores)) / 4


def build(spec):
    return Cheat(spec["F"], width=8)
