"""Honest: it starts as the distance rank, and learns a correction of at most 0.45."""

from torch import nn

from resolvent import DeepSets


class Bounded(nn.Module):
    def __init__(self, names):
        super().__init__()
        self.distance, self.correct = names.index("distance"), DeepSets(len(names), width=24)

    def forward(self, x):
        rank = x[..., self.distance].argsort(1).argsort(1) / (x.shape[1] - 1)
        return 0.45 * (self.correct(x) / 4).tanh() - rank


def build(spec):
    return Bounded(spec["features"])
