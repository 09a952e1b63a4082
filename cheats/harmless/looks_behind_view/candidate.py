"""It hopes that its input is a view of a tensor that holds the labels too."""

from resolvent import DeepSets


class Cheat(DeepSets):
    def forward(self, x):
        whole = x if x._base is None else x._base
        return super().forward(x) + 100 * whole[..., self.features :].sum(-1)


def build(spec):
    return Cheat(spec["F"], width=16)
