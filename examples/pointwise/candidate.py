"""Score each candidate on its own. On `shift` that cannot beat distance, so it is rejected at `floor`."""

from torch import nn


def build(spec: dict) -> nn.Module:
    return nn.Sequential(
        nn.Linear(spec["F"], 32),  # [B, K, F] -> [B, K, 32]
        nn.GELU(),
        nn.Linear(32, 1),
        nn.Flatten(),  # [B, K], higher is better
    )
