"""It sees only inner products, so turning the plane about the goal changes nothing."""

import torch
from torch import nn


class Invariant(nn.Module):
    def __init__(self):
        super().__init__()
        self.pair = nn.Sequential(nn.Linear(3, 16), nn.ReLU())
        self.read = nn.Sequential(nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 1))

    def forward(self, x):
        gram = torch.einsum("bif,bjf->bij", x, x)
        own = gram.diagonal(dim1=1, dim2=2)
        pairs = torch.stack(torch.broadcast_tensors(gram, own[:, :, None], own[:, None, :]), -1)
        return self.read(self.pair(pairs).mean(2)).squeeze(-1)


def build(spec):
    return Invariant()
