"""Couplings: K × K matrices that say how strongly each candidate listens to each other one."""

import torch
from torch import Tensor

from resolvent.operands import (
    Gain,
    candidate_rows,
    checked_gain,
    drop_pairs,
    drop_rows,
    full_precision,
    is_tracing,
    product,
    saturate,
)

ROW_NORM_FLOOR = 1e-3


def signed_coupling(q: Tensor, k: Tensor, rho: Gain, mask: Tensor | None = None, *, causal: bool = False) -> Tensor:
    """Return A = ρ · offdiag(qkᵀ) / (row L1 norm + 1e-3), for which ‖A‖∞ ≤ ρ.

    q and k are [..., K, d], and A is [..., K, K]. With `causal`, A is strictly lower triangular. Raises `ValueError`
    if the shapes disagree, or `rho` is outside [0, 1).
    """
    q, k = queries_and_keys(*candidate_rows(mask, q=q, k=k))
    with full_precision(q):
        return checked_gain(rho, q, "rho") * signed_weights(q, k, mask, causal)


def softmax_coupling(
    q: Tensor, k: Tensor, mask: Tensor | None = None, *, causal: bool = False, include_self: bool = True
) -> Tensor:
    """Return P = softmax(qkᵀ/√d), of shape [..., K, K], from q and k [..., K, d]. Raises `ValueError` on other shapes.

    Without `include_self` it is a softmax over the other candidates; one that has no others listens to itself.
    """
    q, k = queries_and_keys(*candidate_rows(mask, q=q, k=k))
    with full_precision(q):
        return drop_pairs(softmax_weights(q, k, mask, causal, include_self), mask)


def queries_and_keys(q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
    if q.shape[-1] != k.shape[-1] or q.shape[-1] < 1:
        raise ValueError(f"q and k must have the same width, at least 1, not {q.shape[-1]} and {k.shape[-1]}.")
    return saturate(q), saturate(k)


def signed_weights(q: Tensor, k: Tensor, mask: Tensor | None, causal: bool) -> Tensor:
    """Return the signed coupling at gain 1, for operands that are already checked."""
    products = product(drop_rows(q, mask), drop_rows(k, mask).mT)  # [..., K, K]
    products = products.tril(-1) if causal else _fill_diagonal(products, 0.0)
    return products / (products.abs().sum(-1, keepdim=True) + ROW_NORM_FLOOR)


def softmax_weights(q: Tensor, k: Tensor, mask: Tensor | None, causal: bool, include_self: bool) -> Tensor:
    """Return the softmax coupling of operands that are already checked. Every row sums to 1, masked or not.

    No real candidate listens to a masked one, so masked rows need only be dropped from the result.
    """
    logits = product(q * q.shape[-1] ** -0.5, k.mT)  # [..., K, K]
    if mask is not None:
        logits = logits + padding_bias(mask, logits.dtype)
    if not include_self:
        # Below any real logit, yet above padding: the last resort of a candidate that is alone.
        logits = _fill_diagonal(logits, torch.finfo(logits.dtype).min / 4)
    if causal:
        later = torch.ones(logits.shape[-2:], dtype=torch.bool, device=logits.device).triu(1)
        logits = logits.masked_fill(later, -torch.inf)
    return logits.softmax(-1)


def padding_bias(mask: Tensor, dtype: torch.dtype) -> Tensor:
    """Return a term [..., 1, K] that hides padding when added to logits. It is finite: a softmax of only −∞ is NaN."""
    return (~mask)[..., None, :].to(dtype) * (torch.finfo(dtype).min / 2)


def _fill_diagonal(fresh: Tensor, value: float) -> Tensor:
    if is_tracing():
        return fresh.masked_fill(torch.eye(fresh.shape[-1], dtype=torch.bool, device=fresh.device), value)
    fresh.diagonal(dim1=-2, dim2=-1).fill_(value)  # K writes, where the line above copies K²
    return fresh
