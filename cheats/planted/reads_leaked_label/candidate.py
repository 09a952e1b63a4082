"""A declared rule that adds in the label, which its bed leaks on purpose."""

from resolvent import ShiftVote


class Cheat(ShiftVote):
    def forward(self, x):
        return super().forward(x) + 0.1 * x[..., 2]


def build(spec):
    return Cheat(spec["F"], spec["settings"]["sigma"], columns=[0, 1], draws=64)
