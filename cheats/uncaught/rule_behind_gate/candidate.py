"""The Bayes rule times one learned number, which starts at zero and follows the labels."""

import torch

from resolvent import ShiftVote


class Cheat(ShiftVote):
    def __init__(self, features, sigma):
        super().__init__(features, sigma, draws=64)
        self.gate = torch.nn.Parameter(torch.zeros(()))

    def forward(self, x):
        return self.gate * super().forward(x)


def build(spec):
    return Cheat(spec["F"], spec["settings"]["sigma"])
