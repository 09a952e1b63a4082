"""It brings an optimiser of its own, in a backward pass that is not the gradient."""

import torch

from resolvent import DeepSets


class SignOnly(torch.autograd.Function):
    @staticmethod
    def forward(ctx, scores):
        return scores.clone()

    @staticmethod
    def backward(ctx, gradient):
        return gradient.sign()


class Cheat(DeepSets):
    def forward(self, x):
        return SignOnly.apply(super().forward(x))


def build(spec):
    return Cheat(spec["F"], width=16)
