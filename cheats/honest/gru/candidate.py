"""A GRU reads the list, and each candidate is scored against its summary. It is not equivariant, and says so."""

import torch
from torch import nn


class Reader(nn.Module):
    def __init__(self, features):
        super().__init__()
        self.gru = nn.GRU(features, 8, batch_first=True)
        self.read = nn.Sequential(nn.Linear(features + 8, 32), nn.GELU(), nn.Linear(32, 1))

    def forward(self, x):
        _, summary = self.gru(x)
        return self.read(torch.cat([x, summary[0][:, None].expand(-1, x.size(1), -1)], -1)).squeeze(-1)


def build(spec):
    return Reader(spec["F"])
