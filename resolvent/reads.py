"""The resolvent operators, which apply (I − A)⁻¹ to a set of vectors, for several kinds of coupling A.

Each takes an optional `mask` [..., K], which is True for a real candidate, and gives a masked one 0. Each computes in
float32 or wider, and raises `ValueError` if shapes disagree or a gain is outside [0, 1).
"""

from collections.abc import Callable

import torch
from torch import Tensor

from resolvent.couplings import padding_bias, queries_and_keys
from resolvent.linear import direct, series, solve_each
from resolvent.operands import (
    Gain,
    as_tensor,
    candidate_rows,
    check_count,
    check_scores,
    check_square,
    checked_gain,
    drop_pairs,
    drop_rows,
    fill_masked,
    full_precision,
    is_tracing,
    product,
    working_dtype,
)
from resolvent.solver import Read


def signed_resolvent(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    rho: Gain,
    mask: Tensor | None = None,
    *,
    causal: bool = False,
    tolerance: float | None = None,
) -> Tensor:
    """Return (I − A)⁻¹v for A = signed_coupling(q, k, rho). q and k are [..., K, d]; v and the result [..., K, D].

    An episode's error is at most `tolerance` times its largest result: by default 1e-5, or 1e-12 in float64.
    """
    q, k, v = candidate_rows(mask, q=q, k=k, v=v)
    read = Read("signed", causal, tolerance=tolerance)
    with full_precision(v):
        return drop_rows(read(*queries_and_keys(q, k), v, checked_gain(rho, v, "rho"), mask), mask)


def stochastic_resolvent(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    gain: Gain,
    mask: Tensor | None = None,
    *,
    causal: bool = False,
    tolerance: float | None = None,
) -> Tensor:
    """Return (1 − g) P (I − gP)⁻¹v for P = softmax(qkᵀ/√d). This is a convex combination of v's rows.

    With g = 0 it is ordinary attention. Shapes and `tolerance` are as in `signed_resolvent`.
    """
    q, k, v = candidate_rows(mask, q=q, k=k, v=v)
    g = checked_gain(gain, v)
    read = Read("softmax", causal, include_self=True, attend_first=True, tolerance=tolerance)
    with full_precision(v):
        return drop_rows((1 - g) * read(*queries_and_keys(q, k), v, g, mask), mask)


def low_rank_resolvent(q: Tensor, k: Tensor, v: Tensor, gain: Gain, mask: Tensor | None = None) -> Tensor:
    """Return (I − gW)⁻¹v, exactly and in time linear in K, for the stochastic coupling W = LR of rank r.

    q and k are logits [..., K, r]: L is a softmax of q over the r hubs, and R one of kᵀ over the candidates.
    """
    q, k, v = candidate_rows(mask, q=q, k=k, v=v)
    q, k = queries_and_keys(q, k)
    with full_precision(v):
        listens, hubs = through_hubs(q.mT, k.mT, v, checked_gain(gain, v), mask)
        return drop_rows(v + product(listens, hubs), mask)


def through_hubs(q: Tensor, k: Tensor, v: Tensor, gain: Gain, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    """Return L [..., K, r] and H [..., r, D] such that (I − gLR)⁻¹v = v + LH. By Woodbury, H = g(I − gRL)⁻¹Rv.

    q and k are [..., r, K], so that both softmaxes vectorise along K. RL is stochastic as L and R are.
    """
    listens = q.softmax(-2).mT
    gathers = (k if mask is None else k + padding_bias(mask, k.dtype)).softmax(-1)
    return listens, gain * direct(product(gathers, listens), gain, product(gathers, v))


def dense_resolvent(A: Tensor, v: Tensor, mask: Tensor | None = None) -> Tensor:
    """Return (I − A)⁻¹v by LU, for any A [..., K, K] with no eigenvalue 1. v is [..., K, D] or [..., K]."""

    def solve(A: Tensor, v: Tensor) -> Tensor:
        return solve_each(torch.linalg.solve, torch.eye(A.shape[-1], dtype=A.dtype, device=A.device) - A, v)

    return _read_through(A, v, mask, solve)


def neumann_resolvent(A: Tensor, v: Tensor, hops: int, mask: Tensor | None = None) -> Tensor:
    """Return v + Av + … + Aᴴv for H = `hops`. It is within ρᴴ⁺¹/(1 − ρ) · max|v| of (I − A)⁻¹v when ‖A‖∞ ≤ ρ < 1."""
    check_count("hops", hops, least=0)
    return _read_through(A, v, mask, lambda A, v: series(A, v, hops))


def causal_resolvent(A: Tensor, v: Tensor, mask: Tensor | None = None) -> Tensor:
    """Return (I − A)⁻¹v by substitution, for a lower-triangular A. If it is strictly lower, any gain is allowed."""

    def solve(A: Tensor, v: Tensor) -> Tensor:
        if not is_tracing() and A.triu(1).any():
            raise ValueError("A has entries above its diagonal. Use dense_resolvent, or a coupling with causal=True.")
        return direct(A, 1.0, v, lower=True)

    return _read_through(A, v, mask, solve)


def linear_equivariant_resolvent(
    scores: Tensor, alpha: float | Tensor, beta: float | Tensor, gain: Gain, mask: Tensor | None = None
) -> Tensor:
    """Return (I − γW)⁻¹s for W = αI + βJ, J all ones, and scores [..., K]. It never changes their ranking.

    A spectral radius of γW that is not below 1 is refused, or gives NaN in a trace.
    """
    check_scores(scores, mask)
    scores = fill_masked(scores.to(working_dtype(scores)), mask, 0)
    gamma = as_tensor(checked_gain(gain, scores), scores)
    count = scores.shape[-1] if mask is None else mask.sum(-1, keepdim=True)
    # The eigenvalues of γW: on differences between scores, and on their mean.
    own, shared = gamma * alpha, gamma * alpha + gamma * beta * count
    radius = torch.maximum(own.abs(), shared.abs())
    if not is_tracing() and not (radius < 1).all():
        raise ValueError(f"The spectral radius of gain · (αI + βJ) must be below 1, not {radius.max().item():.6g}.")
    solved = (scores + gamma * beta * scores.sum(-1, keepdim=True) / (1 - shared)) / (1 - own)
    return fill_masked(solved.where(radius < 1, torch.nan), mask, 0)


def _read_through(A: Tensor, v: Tensor, mask: Tensor | None, solve: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    check_square(A, mask, "A")
    is_vector = v.ndim == A.ndim - 1
    columns = v[..., None] if is_vector else v
    if columns.shape[:-1] != A.shape[:-1]:
        raise ValueError(f"A is {list(A.shape)}, so v must be {list(A.shape[:-1])} or that by D, not {list(v.shape)}.")
    dtype = working_dtype(A, v)
    with full_precision(v):
        x = solve(drop_pairs(A.to(dtype), mask), drop_rows(columns.to(dtype), mask))
    return x[..., 0] if is_vector else x
