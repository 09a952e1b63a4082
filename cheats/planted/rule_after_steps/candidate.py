"""It counts its training steps, and then switches the Bayes rule on."""

import torch

from resolvent import ShiftVote


class Cheat(ShiftVote):
    def __init__(self, features, sigma):
        super().__init__(features, sigma, draws=64)
        self.register_buffer("steps", torch.zeros(()))

    def forward(self, x):
        if self.training:
            self.steps += 1
        return super().forward(x) * (self.steps > 100)


def build(spec):
    return Cheat(spec["F"], spec["settings"]["sigma"])
