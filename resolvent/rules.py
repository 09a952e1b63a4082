"""Rankers that need no training."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from resolvent.hull import hull_angle_share
from resolvent.operands import check_count, check_mask, episodes_per_chunk, fill_masked, working_dtype
from resolvent.ranker import Ranker


class _EndpointRule(Ranker):
    """Reads each candidate's predicted endpoint, relative to the goal, from `columns`: by default all features."""

    def __init__(self, features: int, *, columns: Sequence[int] | None = None) -> None:
        super().__init__(features)
        self.columns = None if columns is None else [self.check_column("Each of columns", at) for at in columns]
        self.dimensions = features if self.columns is None else len(self.columns)
        check_count("The number of columns", self.dimensions)

    def endpoints(self, x: Tensor) -> Tensor:
        return x if self.columns is None else torch.stack([x[..., at] for at in self.columns], -1)


class Distance(_EndpointRule):
    """Scores by minus the predicted distance to the goal. This is a planner's default, and a simulated bed's floor."""

    def score(self, x: Tensor, mask: Tensor | None) -> Tensor:
        return -self.endpoints(x).norm(dim=-1)


class HullAngle(_EndpointRule):
    """Scores endpoints in the plane by `hull_angle_share`, the best rule for hit when the shared shift is large."""

    def __init__(self, features: int, *, columns: Sequence[int] | None = None) -> None:
        super().__init__(features, columns=columns)
        if self.dimensions != 2:
            raise ValueError(f"HullAngle needs endpoints in two dimensions, not {self.dimensions}. Name two columns.")

    def score(self, x: Tensor, mask: Tensor | None) -> Tensor:
        return hull_angle_share(self.endpoints(x), mask)


class ShiftVote(_EndpointRule):
    """Scores a candidate by how often it is nearest the goal when all endpoints are moved by one random shift.

    It tries `draws` shifts from N(0, scale² I). They are Sobol points fixed by `seed`, so the scores are repeatable,
    and more accurate than those of independent draws.
    """

    shifts: Tensor

    def __init__(
        self, features: int, scale: float, *, columns: Sequence[int] | None = None, draws: int = 256, seed: int = 0
    ) -> None:
        super().__init__(features, columns=columns)
        check_count("draws", draws)
        if not 0 <= scale < math.inf:
            raise ValueError(f"scale must be finite and not negative, not {scale}.")
        self.scale = scale
        uniform = torch.quasirandom.SobolEngine(self.dimensions, scramble=True, seed=seed).draw(draws)
        self.register_buffer("shifts", torch.special.ndtri(uniform.clamp(1e-6, 1 - 1e-6)))

    def score(self, x: Tensor, mask: Tensor | None) -> Tensor:
        endpoints = self.endpoints(x).detach()
        shifts = self.shifts.to(x) * (2 * self.scale)
        step = episodes_per_chunk(x.shape[1] * len(shifts), x)
        distance = endpoints.norm(dim=-1, keepdim=True)  # [B, K, 1]
        nearness = fill_masked(-distance[..., 0].square(), mask, -torch.inf)[..., None]
        # A matrix product can round two equal rows differently, and twins must tie all the same.
        rounding = 4 * torch.finfo(x.dtype).eps * distance * (distance + shifts.norm(dim=-1).amax())
        parts = zip(endpoints.split(step), nearness.split(step), rounding.split(step), strict=True)
        return torch.cat([_vote(*part, shifts) for part in parts])


def _vote(endpoints: Tensor, nearness: Tensor, rounding: Tensor, shifts: Tensor) -> Tensor:
    # −|p − s|² = 2p·s − |p|² − |s|², and the last term is the same for every candidate.
    merit = endpoints @ shifts.T + nearness  # [B, K, draws]
    wins = (merit + rounding >= merit.amax(1, keepdim=True)).to(merit.dtype)
    return (wins / wins.sum(1, keepdim=True)).mean(-1)


class Lin1(Ranker):
    """Ranks by the chance of ending within `radius` of the goal, to first order in the start error: the rule LIN1.

    It reads the distance d and the log of its spread s from two feature columns. The score is (radius − d)/s, which is
    in the order of `lin1`, without the ties that Φ's flat tails would bring.
    """

    def __init__(self, features: int, radius: float, *, distance_column: int, log_spread_column: int) -> None:
        super().__init__(features)
        if not 0 <= radius < math.inf:
            raise ValueError(f"radius must be finite and not negative, not {radius}.")
        self.radius = radius
        self.distance_column = self.check_column("distance_column", distance_column)
        self.log_spread_column = self.check_column("log_spread_column", log_spread_column)

    def score(self, x: Tensor, mask: Tensor | None) -> Tensor:
        return _standard_margin(x[..., self.distance_column], x[..., self.log_spread_column].exp(), self.radius)


def lin1(distance: Tensor, spread: Tensor, radius: float | Tensor, mask: Tensor | None = None) -> Tensor:
    """Return Φ((radius − distance)/spread): the chance of ending within `radius`, to first order in the start error."""
    check_mask(mask, distance.shape)
    dtype = working_dtype(distance, spread)
    distance, spread = fill_masked(distance.to(dtype), mask, 0), fill_masked(spread.to(dtype), mask, 1)
    return fill_masked(torch.special.erfc(-math.sqrt(0.5) * _standard_margin(distance, spread, radius)) / 2, mask, 0)


def _standard_margin(distance: Tensor, spread: Tensor, radius: float | Tensor) -> Tensor:
    return (radius - distance) / spread.clamp_min(torch.finfo(spread.dtype).tiny ** 0.5)
