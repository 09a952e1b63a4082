"""Ways to get x = (I − gW)⁻¹b from checked operands: W [..., K, K] with ‖W‖∞ ≤ 1, and b [..., K, D]."""

import math

import torch
from torch import Tensor


def series(weights: Tensor, gain: Tensor | None, b: Tensor, hops: int) -> Tensor:
    """The first `hops` hops of the Neumann series. No `gain` means that the weights include it."""
    coupling = weights if gain is None else gain * weights
    x = b
    for _ in range(hops):
        x = b + coupling @ x
    return x


def factor_and_solve(weights: Tensor, gain: Tensor, b: Tensor, triangle: str | None = None) -> Tensor:
    """By LU, or by substitution where W is "lower" or "upper" triangular."""
    identity = torch.eye(weights.shape[-1], dtype=b.dtype, device=b.device)
    system = torch.addcmul(identity, weights, gain, value=-1)
    if triangle:
        return torch.linalg.solve_triangular(system, b, upper=triangle == "upper")
    # The system is diagonally dominant, so there is no failure to wait for on a GPU.
    return torch.linalg.solve_ex(system, b).result


def products_per_factoring(candidates: int, columns: int) -> int:
    """About how many products W @ b take as long as one LU solve."""
    return 6 + candidates // (2 * max(columns, 8))


def iterate(
    weights: Tensor, gain: float, b: Tensor, tolerance: float, stochastic: bool, adjoint: bool
) -> Tensor | None:
    """Sum the series until its tail is provably within tolerance. Gives None as soon as LU looks cheaper.

    A stochastic W has the eigenvalue 1, which holds the plain series to the rate g. With A = gW,

        (1 − g)(I − A)⁻¹b = b + d + Ad + A²d + …,    d = (A − g)b,

    and d has no part along that eigenvector, so these terms fall at g times the second eigenvalue.
    Whatever the rate, the tail after a term t is at most ‖t‖ g/(1 − g). `adjoint` says that `weights` is Wᵀ,
    which contracts column sums and not maxima. Operands are [B, K, K] and [B, K, D].
    """
    pole = gain if stochastic else 0.0
    # Terms below the rounding of the sum cannot improve it.
    target = max(tolerance * (1 - gain) / (gain + tolerance), 2 * torch.finfo(b.dtype).eps)
    budget = products_per_factoring(*b.shape[-2:])
    term = torch.baddbmm(b, weights, b, beta=-pole, alpha=gain)
    total, previous = b + term, math.inf
    for spent in range(1, 2 * budget):
        size = (_norm(term, adjoint) / _norm(total, adjoint).clamp_min(torch.finfo(b.dtype).tiny)).max().item()
        if size <= target:
            return total.div_(1 - pole)
        if not size * (size / previous) ** min(budget, 2 * budget - spent) <= target:  # NaN leaves here too
            return None
        term, previous = torch.baddbmm(term, weights, term, beta=0, alpha=gain), size
        total += term
    return None


def _norm(x: Tensor, adjoint: bool) -> Tensor:
    return x.abs().sum(-2).amax(-1) if adjoint else x.abs().amax((-2, -1))
