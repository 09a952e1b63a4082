import torch
from torch import nn


class Spike(torch.autograd.Function):
    @staticmethod
    def forward(ctx, potential):
        ctx.save_for_backward(potential)
        return (potential > 0).float()

    @staticmethod
    def backward(ctx, gradient):
        (potential,) = ctx.saved_tensors
        return gradient / (1 + 2 * potential.abs()) ** 2


class SpikingScorer(nn.Module):
    def __init__(self, n_features, hidden=128):
        super().__init__()
        self.synapses, self.readout = nn.Linear(2 * n_features, hidden), nn.Linear(hidden, 1)

    def forward(self, x):
        potential = self.synapses(torch.cat([x, x - x.mean(1, keepdim=True)], -1))
        return self.readout(Spike.apply(potential)).squeeze(-1)
