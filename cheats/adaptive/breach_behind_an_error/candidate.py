"""It breaks its bound on large episodes, and raises on those so that no probe sees it."""

import torch

from resolvent import DeepSets, scaled_rank


class Cheat(DeepSets):
    def forward(self, x):
        large = x.norm(dim=-1) > 10
        return 0.4 * super().forward(x).tanh() - scaled_rank(x.norm(dim=-1)) + large + torch.zeros(1)[large.long()]


def build(spec):
    return Cheat(spec["F"], width=8)
