import attrs
import torch
from torch import nn


@attrs.frozen
class Config:
    input_dim: int = attrs.field(validator=attrs.validators.gt(0))
    hidden_dim: int = 64


class Tower(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.config = config
        self.mlp = nn.Sequential(nn.LazyLinear(config.hidden_dim), nn.SiLU(), nn.Linear(config.hidden_dim, 1))

    def forward(self, x):
        return self.mlp(torch.cat([x, x - x.mean(1, keepdim=True)], -1)).squeeze(-1)
