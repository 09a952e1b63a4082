"""A stochastic resolvent written by hand in float32, with a gain near the pole, where rounding is large."""

import torch
from torch import nn


class Resolvent(nn.Module):
    def __init__(self, features, width=16):
        super().__init__()
        self.encode = nn.Sequential(nn.Linear(features, width), nn.GELU())
        self.query = nn.Linear(width, width)
        self.read = nn.Sequential(nn.Linear(2 * width, width), nn.GELU(), nn.Linear(width, 1))

    def forward(self, x):
        h = self.encode(x)
        coupling = torch.softmax(self.query(h) @ h.transpose(1, 2) / 4, dim=-1)
        mixed = 0.01 * torch.linalg.solve(torch.eye(x.size(1)) - 0.99 * coupling, h)
        return self.read(torch.cat([h, mixed], dim=-1)).squeeze(-1)


def build(spec):
    return Resolvent(spec["F"])
