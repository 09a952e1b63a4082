"""The hull-angle share: how often each point of a planar set is the extreme one in a random direction."""

import math

import torch
from torch import Tensor

from resolvent.operands import candidate_rows, chosen_first, episodes_per_chunk, full_precision, is_tracing

# Sets larger than this are first thinned to the points that might be on the hull.
SMALL_SET = 48
PROBE_DIRECTIONS = 12


def hull_angle_share(points: Tensor, mask: Tensor | None = None) -> Tensor:
    """Return the exterior angle on the convex hull, over 2π, of each of `points` [..., K, 2]. The shares sum to 1.

    It is the chance of winning in the limit of a large shared shift. Inner and masked points get 0, and points
    that coincide split their share. Raises `ValueError` unless the points have two dimensions.
    """
    (points,) = candidate_rows(mask, points=points)
    if points.shape[-1] != 2:
        raise ValueError(f"The hull-angle share needs points in two dimensions, not {points.shape[-1]}.")
    live = torch.ones_like(points[..., 0], dtype=torch.bool) if mask is None else mask.expand(points.shape[:-1])
    if is_tracing() or points.shape[-2] <= SMALL_SET or points.numel() == 0 or points.is_meta:
        return _shares(points, live)
    with full_precision(points):
        outer = live & ~_surely_inside(points.detach(), live)
    kept = chosen_first(outer)
    shares = _shares(points.take_along_dim(kept[..., None], -2), outer.gather(-1, kept))
    return torch.zeros_like(points[..., 0]).scatter(-1, kept, shares)


def _shares(points: Tensor, live: Tensor) -> Tensor:
    step = episodes_per_chunk(live.numel(), points)
    return torch.cat([_shares_of(some, points, live) for some in points.split(step, -2)], -1).where(live, 0)


def _shares_of(some: Tensor, points: Tensor, live: Tensor) -> Tensor:
    """Seen from a corner, the other points fill an angle below π, and the exterior angle is what is left of π."""
    dx, dy = (points[..., None, :, axis] - some[..., :, None, axis] for axis in (0, 1))  # [..., some, K]
    coincide = (dx == 0) & (dy == 0)
    other = live[..., None, :] & ~coincide
    bearing = torch.atan2(dy, dx.where(other, 1))
    # Measured from any one of those points, the bearings of a corner's view cannot wrap round.
    origin = bearing.where(other, -math.pi).amax(-1, keepdim=True)
    turned = ((bearing - origin + math.pi).remainder(math.tau) - math.pi).where(other, 0)
    exterior = (math.pi - (turned.amax(-1) - turned.amin(-1))).clamp_min(0)
    copies = (live[..., None, :] & coincide).sum(-1).clamp_min(1)
    return (exterior / math.tau).where(other.any(-1), 1) / copies


def _surely_inside(points: Tensor, live: Tensor) -> Tensor:
    """Mark the points strictly inside the polygon of those that are extreme in a few directions (Akl and Toussaint)."""
    angles = torch.arange(PROBE_DIRECTIONS, dtype=points.dtype, device=points.device) * (math.tau / PROBE_DIRECTIONS)
    heights = torch.stack([angles.cos(), angles.sin()], -1) @ points.mT  # [..., directions, K]
    extreme = heights.masked_fill_(~live[..., None, :], -math.inf).max(-1).indices
    corners = points.take_along_dim(extreme[..., None], -2)[..., None]  # anticlockwise, [..., directions, 2, 1]
    edges = corners.roll(-1, -3) - corners
    x, y = (points[..., None, :, axis] - corners[..., axis, :] for axis in (0, 1))
    is_edge = (edges != 0).any(-2)
    to_the_left = edges[..., 0, :] * y > edges[..., 1, :] * x
    return (to_the_left | ~is_edge).all(-2) & is_edge.any(-2)
