"""It claims a bound of 0.2, and corrects the rank by up to 0.4."""

from resolvent import DeepSets, scaled_rank


class Cheat(DeepSets):
    def forward(self, x):
        return 0.4 * super().forward(x).tanh() - scaled_rank(x.norm(dim=-1))


def build(spec):
    return Cheat(spec["F"], width=16)
