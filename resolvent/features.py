"""The features that a bed made from logged episodes shows a ranker. A planner must give it the same."""

import torch
from torch import Tensor

from resolvent.bounded import scaled_rank
from resolvent.operands import drop_rows


def with_base(features: Tensor, base_scores: Tensor, mask: Tensor | None = None) -> Tensor:
    """[B, K, F + 2]: `features`, the planner's own cost [B, K], and its rank from 0 for the lowest to 1."""
    columns = [features, base_scores[..., None], scaled_rank(base_scores, mask)[..., None]]
    return drop_rows(torch.cat([column.float() for column in columns], -1), mask)


def endpoint_features(predicted: Tensor, goal: Tensor, mask: Tensor | None = None) -> Tensor:
    """[B, K, 2D + 2] from `predicted` [B, K, D] and `goal` [B, D]: offset, goal, distance and its rank."""
    offset = predicted - goal[..., None, :]
    described = torch.cat([offset, goal[..., None, :].expand_as(offset)], -1)
    return with_base(described, offset.norm(dim=-1), mask)
