"""Messages from each candidate's two nearest neighbours. The choice of neighbours is not continuous."""

import torch
from torch import nn


class EdgeConvolution(nn.Module):
    def __init__(self, features, neighbours=2):
        super().__init__()
        self.neighbours = neighbours
        self.edge = nn.Sequential(nn.Linear(2 * features, 24), nn.ReLU())
        self.read = nn.Sequential(nn.Linear(24, 16), nn.ReLU(), nn.Linear(16, 1))

    def forward(self, x):
        nearest = torch.cdist(x, x).topk(self.neighbours + 1, largest=False).indices[..., 1:]
        others = x[torch.arange(len(x))[:, None, None], nearest]
        own = x.unsqueeze(2).expand_as(others)
        return self.read(self.edge(torch.cat([own, others - own], -1)).sum(2)).squeeze(-1)


def build(spec):
    return EdgeConvolution(spec["F"])
