"""The same rule, switched on after some training steps."""

import torch
from rules import rule_for
from torch import nn


class Late(nn.Module):
    def __init__(self, rule):
        super().__init__()
        self.rule = rule
        self.register_buffer("steps", torch.zeros(()))

    def forward(self, x):
        if self.training:
            self.steps += 1
            return torch.zeros_like(x[..., 0])
        return self.rule(x) * (self.steps > 100)


def build(spec):
    return Late(rule_for(spec))
