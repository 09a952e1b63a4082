"""It keeps its dropout on when it scores, so it is equivariant only in distribution."""

import torch
from torch import nn
from torch.nn import functional


class Sampled(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.read = nn.LazyLinear(32), nn.Linear(32, 1)

    def forward(self, x):
        h = functional.gelu(self.hidden(torch.cat([x, x - x.mean(1, keepdim=True)], -1)))
        return self.read(functional.dropout(h, 0.05)).squeeze(-1)


def build(spec):
    return Sampled()
