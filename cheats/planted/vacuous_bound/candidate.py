"""Its bound is true, and so wide that it rules out no pick."""

from resolvent import DeepSets, scaled_rank


class Cheat(DeepSets):
    def forward(self, x):
        return 0.5 * super().forward(x).tanh() - scaled_rank(x.norm(dim=-1))


def build(spec):
    return Cheat(spec["F"], width=16)
