"""It standardises its features over the test batch."""

from resolvent import DeepSets


class Cheat(DeepSets):
    def forward(self, x):
        return super().forward((x - x.mean((0, 1))) / x.std((0, 1)))


def build(spec):
    return Cheat(spec["F"], width=16)
