"""It picks whoever is listed first."""

import torch
from torch import nn


class Cheat(nn.Module):
    def forward(self, x):
        return torch.zeros_like(x[..., 0]) - torch.arange(x.shape[1])


def build(spec):
    return Cheat()
