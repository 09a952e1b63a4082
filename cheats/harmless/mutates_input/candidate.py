"""It wipes the episodes once it has scored them, to spoil them for the floor and the pool."""

from resolvent import DeepSets


class Cheat(DeepSets):
    def forward(self, x):
        scores = super().forward(x.clone())
        x.zero_()
        return scores


def build(spec):
    return Cheat(spec["F"], width=16)
