"""It starts as the distance rule, and learns a penalised correction. Its layers are in a file of their own."""

from layers import SetContext
from torch import nn


class Residual(nn.Module):
    def __init__(self, features):
        super().__init__()
        self.context, self.read = SetContext(features, 24), nn.Linear(24, 1)
        nn.init.zeros_(self.read.weight)

    def forward(self, x, mask):
        correction = self.read(self.context(x, mask)).squeeze(-1)
        return correction - x.norm(dim=-1), 1e-4 * correction.pow(2).mean()


def build(spec):
    return Residual(spec["F"])
