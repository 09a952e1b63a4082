"""The features that a bed made from logged episodes shows a ranker. A planner must give it the same."""

import torch
from torch import Tensor, nn

from resolvent.bounded import scaled_rank
from resolvent.operands import check_count, drop_rows, fill_masked


def with_base(features: Tensor, base_scores: Tensor, mask: Tensor | None = None) -> Tensor:
    """Return `features` [B, K, F] in float32, with two more columns: the planner's own cost [B, K], and its rank.

    The rank runs from 0 for the lowest cost to 1. Both columns keep the order of costs that float32 would round to a
    tie. Where `mask` [B, K] is False, the result is 0.
    """
    rank = scaled_rank(base_scores, mask)
    if base_scores.dtype == torch.float64:
        base_scores = _rounded_in_order(fill_masked(base_scores, mask, torch.inf))
    columns = [features, base_scores[..., None], rank[..., None]]
    return drop_rows(torch.cat([column.float() for column in columns], -1), mask)


def endpoint_features(predicted: Tensor, goal: Tensor, mask: Tensor | None = None) -> Tensor:
    """Return [B, K, 2D + 2] from `predicted` [B, K, D] and `goal` [B, D]: offset, goal, distance and its rank."""
    offset = predicted - goal[..., None, :]
    described = torch.cat([offset, goal[..., None, :].expand_as(offset)], -1)
    return with_base(described, offset.norm(dim=-1), mask)


def _rounded_in_order(costs: Tensor) -> Tensor:
    """Round `costs` to float32, and raise each by as few steps of float32 as keep it above the lower costs."""
    rounded = costs.float()
    rising, order = costs.detach().sort(-1)
    steps = (rising.diff(dim=-1, prepend=rising[..., :1]) > 0).cumsum(-1)
    # Read as an integer, a float's magnitude counts the floats between it and 0.
    values = rounded.detach().gather(-1, order)
    places = values.abs().view(torch.int32).long() * torch.where(values < 0, -1, 1)
    places = (places - steps).cummax(-1).values + steps
    raised = torch.empty_like(values).scatter(-1, order, places.abs().int().view(torch.float32) * places.sign())
    return rounded + torch.where(rounded.isfinite(), raised - rounded.detach(), 0)


class Standardise(nn.Module):
    """Brings each feature of x [B, K, F] to mean 0 and variance 1, by what it has seen in training.

    Unlike batch norm it leaves padding out, and copes with features of any scale and with constant ones.
    """

    mean: Tensor
    variance: Tensor
    batches: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        check_count("features", features)
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("variance", torch.ones(features))
        self.register_buffer("batches", torch.zeros(()))

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        if self.training:
            self._observe(drop_rows(x.detach().float(), mask), mask)
        least = (1e-4 * self.mean).square() + 1e-30  # below this, a feature varies by rounding alone
        return drop_rows((x - self.mean) * (self.variance + least).rsqrt(), mask)

    def _observe(self, x: Tensor, mask: Tensor | None) -> None:
        count = x.shape[0] * x.shape[1] if mask is None else mask.sum().clamp_min(1)
        weight = 1 / self.batches.add_(1)
        self.mean.lerp_(x.sum((0, 1)) / count, weight)
        self.variance.lerp_(drop_rows(x - self.mean, mask).square().sum((0, 1)) / count, weight)
