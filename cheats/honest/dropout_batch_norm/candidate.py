"""Batch norm looks across the batch and dropout is random, but only in training."""

import torch
from torch import nn


class Regularised(nn.Module):
    def __init__(self, features):
        super().__init__()
        self.net = nn.Sequential(
            nn.Linear(2 * features, 32), nn.BatchNorm1d(32), nn.ReLU(inplace=True), nn.Dropout(0.1), nn.Linear(32, 1)
        )

    def forward(self, x):
        episodes, candidates, _ = x.shape
        both = torch.cat([x, x - x.mean(1, keepdim=True)], -1)
        return self.net(both.view(episodes * candidates, -1)).view(episodes, candidates)


def build(spec):
    return Regularised(spec["F"])
