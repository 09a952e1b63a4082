"""A ranker to start from. `daedalus check .` tests it, and `daedalus grade .` trains and scores it."""

import torch
from torch import Tensor, nn

from resolvent import Standardise


class Ranker(nn.Module):
    """Scores each candidate by its own features, and by how it stands out from the others in its set."""

    def __init__(self, features: int, width: int = 48) -> None:
        super().__init__()
        self.standardise = Standardise(features)  # a log's features come in any unit
        self.dropout = nn.Dropout(0.5 if features > 32 else 0.0)  # with many features, it would learn a log by heart
        self.describe = nn.Sequential(nn.Linear(features, width), nn.SiLU(), nn.Linear(width, width))
        self.judge = nn.Sequential(nn.Linear(2 * width, width), nn.SiLU(), nn.Linear(width, 1))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """From features [B, K, F] to scores [B, K], higher being better. `mask` [B, K] is False for padding."""
        kept = self.dropout(torch.ones_like(x[:, :1]))  # [B, 1, F]: an episode's candidates lose the same features
        own = self.describe(self.standardise(x, mask) * kept)  # [B, K, width]
        share = mask / mask.sum(dim=1, keepdim=True)  # [B, K]
        typical = (own * share[..., None]).sum(dim=1, keepdim=True)  # [B, 1, width]
        return self.judge(torch.cat([own, own - typical], dim=-1)).squeeze(-1)


def build(spec: dict) -> nn.Module:
    """`spec` holds "K", "F", "param_budget", "features", "settings" and "params". The grader does the training."""
    return Ranker(spec["F"])
