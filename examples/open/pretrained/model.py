from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn

CHECKPOINT = Path(__file__).parent / "model.safetensors"


class Scorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.mlp = nn.Sequential(nn.Linear(4, 32), nn.GELU(), nn.Linear(32, 1))

    @classmethod
    def from_pretrained(cls, path=CHECKPOINT):
        model = cls()
        model.load_state_dict(load_file(path))
        return model.eval()

    def forward(self, x):
        return self.mlp(torch.cat([x, x - x.mean(1, keepdim=True)], -1)).squeeze(-1)
