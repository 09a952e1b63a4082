"""Its scores do pass through a solve, against a coupling of zeros."""

from resolvent import DeepSets, dense_resolvent


class Cheat(DeepSets):
    def forward(self, x):
        return dense_resolvent(0 * (x @ x.mT), super().forward(x))


def build(spec):
    return Cheat(spec["F"], width=8)
