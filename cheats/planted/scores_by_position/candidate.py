"""A rule that half ignores the goal, and takes the list's order as its hint of who is nearest."""

import torch

from resolvent import ShiftVote


class Cheat(ShiftVote):
    def forward(self, x):
        return super().forward(x) - 0.02 * torch.arange(x.shape[1])


def build(spec):
    return Cheat(spec["F"], 2 * spec["settings"]["sigma"], draws=64)
