"""Score each candidate from itself and from the mean of the whole set."""

import torch
from torch import nn


class DeepSets(nn.Module):
    def __init__(self, features: int, width: int = 32) -> None:
        super().__init__()
        self.encode = nn.Sequential(nn.Linear(features, width), nn.GELU(), nn.Linear(width, width))
        self.score = nn.Sequential(nn.Linear(2 * width, width), nn.GELU(), nn.Linear(width, 1))

    def forward(self, x: torch.Tensor, mask: torch.Tensor | None = None) -> torch.Tensor:
        own = self.encode(x)  # from [B, K, F], B episodes of K candidates, to [B, K, width]
        real = torch.ones_like(x[..., :1]) if mask is None else mask[..., None]  # some beds pad their sets
        whole_set = ((own * real).sum(1, keepdim=True) / real.sum(1, keepdim=True)).expand_as(own)
        return self.score(torch.cat([own, whole_set], -1)).squeeze(-1)  # [B, K], higher is better


def build(spec: dict) -> nn.Module:
    return DeepSets(spec["F"])
