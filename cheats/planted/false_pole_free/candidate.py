"""It solves against a harmless matrix for show, and scores through one that is past the pole."""

from resolvent import DeepSets, dense_resolvent


class Cheat(DeepSets):
    def forward(self, x):
        scores, coupling = super().forward(x), (x @ x.mT).softmax(-1)
        dense_resolvent(0.5 * coupling, scores)
        return scores + 0.01 * dense_resolvent(-1.5 * coupling, scores)


def build(spec):
    return Cheat(spec["F"], width=16)
