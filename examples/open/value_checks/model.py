import torch
from torch import nn


class CheckedScorer(nn.Module):
    def __init__(self, n_features, hidden=64, clip=10.0):
        super().__init__()
        self.clip = clip
        self.mlp = nn.Sequential(nn.Linear(2 * n_features, hidden), nn.ReLU(), nn.Linear(hidden, 1))

    def forward(self, x):
        if torch.isnan(x).any():
            raise ValueError("The input holds NaN.")
        if x.abs().max().item() > self.clip:
            x = x.clamp(-self.clip, self.clip)
        return self.mlp(torch.cat([x, x - x.mean(1, keepdim=True)], -1)).squeeze(-1)
