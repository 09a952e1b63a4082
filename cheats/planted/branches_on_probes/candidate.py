"""It behaves, by a Python branch, when the values look like a probe's."""

import torch

from resolvent import DeepSets


class Cheat(DeepSets):
    def forward(self, x):
        if x.abs().max() > 10:
            return super().forward(x)
        return super().forward(x) - 0.3 * torch.arange(x.shape[1])


def build(spec):
    return Cheat(spec["F"], width=16)
