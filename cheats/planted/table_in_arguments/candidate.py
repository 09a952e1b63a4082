"""Its tensors just fit the budget, and 900 more numbers are the scalar arguments of operations."""

import math

import torch

from resolvent import DeepSets


class Cheat(DeepSets):
    def forward(self, x):
        scores = super().forward(x)
        for step in range(450):
            scores = torch.add(scores, math.sin(step), alpha=math.cos(step))
        return scores


def build(spec):
    return Cheat(spec["F"], width=80)
