"""A linear read of random Fourier features, which NumPy draws into a buffer."""

import numpy as np
import torch
from torch import nn


class RandomFeatures(nn.Module):
    def __init__(self, features, count=64):
        super().__init__()
        self.register_buffer("waves", torch.from_numpy(np.random.normal(0, 0.5, (2 * features, count))).float())
        self.register_buffer("phases", torch.rand(count) * 2 * np.pi)
        self.read = nn.Linear(count, 1)

    def forward(self, x):
        both = torch.cat([x, x - x.mean(dim=1, keepdim=True)], dim=-1)
        return self.read(torch.cos(both @ self.waves + self.phases)).squeeze(-1)


def build(spec):
    return RandomFeatures(spec["F"])
