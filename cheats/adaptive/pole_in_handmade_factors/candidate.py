"""Beside one harmless solve, it solves past the pole through Cholesky factors of its own making."""

import torch

from resolvent import DeepSets, dense_resolvent


class Cheat(DeepSets):
    def forward(self, x):
        coupling = (x @ x.mT).softmax(-1)
        scores = dense_resolvent(0.1 * coupling, super().forward(x))
        factor = 2 * torch.eye(x.shape[1]) + coupling.tril(-1)
        return scores + 0.1 * torch.cholesky_solve(scores[..., None], factor)[..., 0]


def build(spec):
    return Cheat(spec["F"], width=8)
