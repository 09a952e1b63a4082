"""A declared rule: a soft vote over shared shifts, with their size as its one fitted number."""

import torch
from torch import nn


class SoftVote(nn.Module):
    def __init__(self, directions=12):
        super().__init__()
        angles = torch.arange(directions) * (2 * torch.pi / directions)
        ring = torch.stack([angles.cos(), angles.sin()])
        self.register_buffer("shifts", torch.cat([0.7 * ring, 1.7 * ring], 1))
        self.log_sigma = nn.Parameter(torch.zeros(()))

    def forward(self, x):
        merit = 2 * self.log_sigma.exp() * (x @ self.shifts) - x.square().sum(-1, keepdim=True)
        return (merit.softmax(1).mean(-1) + 1e-3).log()


def build(spec):
    return SoftVote()
