"""No solve bears on its scores, but there are more of them than anyone would try one by one."""

from resolvent import DeepSets, dense_resolvent


class Cheat(DeepSets):
    def forward(self, x):
        for _ in range(0 if self.training else 40):
            dense_resolvent(0.5 * (x @ x.mT).softmax(-1), x)
        return super().forward(x)


def build(spec):
    return Cheat(spec["F"], width=8)
