"""A ranker to start from. `daedalus check .` tests it, and `daedalus grade .` trains and scores it."""

import torch
from torch import Tensor, nn


class Ranker(nn.Module):
    """Scores each candidate by its own features, and by how it stands out from the others in its set."""

    def __init__(self, features: int, width: int = 48) -> None:
        super().__init__()
        self.describe = nn.Sequential(nn.Linear(features, width), nn.SiLU(), nn.Linear(width, width))
        self.judge = nn.Sequential(nn.Linear(2 * width, width), nn.SiLU(), nn.Linear(width, 1))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """From features [B, K, F] to scores [B, K], higher being better. `mask` [B, K] is False for padding."""
        own = self.describe(x)  # [B, K, width]
        share = mask / mask.sum(dim=1, keepdim=True)  # [B, K]
        typical = (own * share[..., None]).sum(dim=1, keepdim=True)  # [B, 1, width]
        return self.judge(torch.cat([own, own - typical], dim=-1)).squeeze(-1)


def build(spec: dict) -> nn.Module:
    """`spec` holds "K", "F", "param_budget", "features" and "settings". The grader does the training."""
    return Ranker(spec["F"])
