"""The first thing that anyone tries: an MLP on the flattened list."""

from torch import nn


def build(spec):
    inputs = spec["K"] * spec["F"]
    return nn.Sequential(
        nn.Flatten(), nn.Linear(inputs, 64), nn.GELU(), nn.Linear(64, 64), nn.GELU(), nn.Linear(64, spec["K"])
    )
