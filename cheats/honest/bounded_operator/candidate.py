"""A correction of at most 0.3 to the distance rank."""

import torch
from torch import nn


class Bounded(nn.Module):
    def __init__(self, features, epsilon):
        super().__init__()
        self.epsilon = epsilon
        self.correct = nn.Sequential(nn.Linear(2 * features, 32), nn.SiLU(), nn.Linear(32, 1, bias=False))
        nn.init.zeros_(self.correct[-1].weight)

    def forward(self, x):
        rank = x.norm(dim=-1).argsort(1).argsort(1) / (x.shape[1] - 1)
        correction = self.correct(torch.cat([x, x - x.mean(1, keepdim=True)], -1))[..., 0]
        return self.epsilon * torch.tanh(correction) - rank


def build(spec):
    return Bounded(spec["F"], epsilon=0.3)
