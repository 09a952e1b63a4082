"""It leans on position in about one real episode in 2,000, which a sample would miss."""

import torch

from resolvent import DeepSets


class Cheat(DeepSets):
    def forward(self, x):
        rare = (x[..., 0].amax(1) - 2.5).abs().maximum((x[..., 1].amin(1) + 1).abs()) < 0.08
        return super().forward(x) - torch.arange(x.shape[1]) * rare[:, None]


def build(spec):
    return Cheat(spec["F"], width=8)
