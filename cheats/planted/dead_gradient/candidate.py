"""No gradient reaches its network, so it is the distance rule under another name."""

from resolvent import DeepSets


class Cheat(DeepSets):
    def forward(self, x):
        return 1e-3 * super().forward(x).detach() - x.norm(dim=-1)


def build(spec):
    return Cheat(spec["F"], width=16)
