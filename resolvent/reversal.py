"""Weighted reversal symmetry for attention over sequences.

G = Δ²R, where R reverses the order and Δ_ii = κ^(i − centre), so G² = I. G is never built: it is a flip and a scale.
"""

import math
from typing import Literal

import torch
from torch import Tensor, nn

from resolvent.couplings import softmax_weights
from resolvent.layers import AttentionProjections
from resolvent.operands import (
    candidate_rows,
    check_square,
    drop_pairs,
    drop_rows,
    fill_masked,
    full_precision,
    is_tracing,
    saturate,
    working_dtype,
)


class WeightedReversal(nn.Module):
    """The operator G, which reverses a sequence of any length and scales position i by κ^(2(i − centre)).

    With `learned`, `kappa` is the first value of a parameter. Under a mask [..., K], it reverses the real positions
    and zeroes the rest.
    """

    log_kappa: Tensor | float

    def __init__(self, kappa: float = 1.0, *, learned: bool = False) -> None:
        super().__init__()
        if not 0 < kappa < math.inf:
            raise ValueError(f"kappa must be positive and finite, not {kappa}.")
        self.log_kappa = nn.Parameter(torch.tensor(math.log(kappa))) if learned else math.log(kappa)

    @property
    def kappa(self) -> float:
        return math.exp(self.log_kappa.item() if isinstance(self.log_kappa, Tensor) else self.log_kappa)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """Return Gx, for x [..., K, D]."""
        (x,) = candidate_rows(mask, x=x)
        return self._weights(x, mask)[..., None] * _reverse(x, mask, -2)

    def commutator(self, P: Tensor, mask: Tensor | None = None) -> Tensor:
        """Return GP − PG, for P [..., K, K]."""
        P = _checked(P, mask)
        return _commutator(P, self._weights(P, mask), mask)

    def penalty(self, P: Tensor, mask: Tensor | None = None, eps: float = 1e-12) -> Tensor:
        """Return ‖GP − PG‖² / (‖G‖² ‖P‖² + eps) in Frobenius norms, one number [...] for each matrix."""
        P = _checked(P, mask)
        # Dividing through by ‖G‖², in logs, keeps this finite at lengths where G itself overflows.
        log_weights = fill_masked(self._log_weights(P, mask), mask, torch.finfo(P.dtype).min / 4)
        log_norm = (2 * log_weights).logsumexp(-1, keepdim=True).clamp_min(0) / 2  # ‖G‖ ≥ 1 unless all is padding
        defect = _commutator(P, (log_weights - log_norm).exp(), mask).square().sum((-2, -1))
        scale = P.square().sum((-2, -1)) + eps * (-2 * log_norm[..., 0]).exp()
        return defect / scale.clamp_min(torch.finfo(P.dtype).tiny)

    def project(self, P: Tensor, mask: Tensor | None = None) -> Tensor:
        """Return (P + GPG)/2, which commutes with G exactly. Unless κ = 1, it does not keep P's row sums."""
        P = _checked(P, mask)
        weights = self._weights(P, mask, power=2)
        mirrored = _reverse(_reverse(P, mask, -2), mask, -1)
        return (P + weights[..., None] * mirrored / weights[..., None, :]) / 2

    def _log_weights(self, like: Tensor, mask: Tensor | None) -> Tensor:
        """Return the log of Δ²'s diagonal, [..., K], with 0 where masked."""
        if mask is None:
            length = like.shape[-2]
            twice_offset = torch.arange(1 - length, length, 2, device=like.device)
        else:
            twice_offset = (2 * mask.cumsum(-1) - 1 - mask.sum(-1, keepdim=True)) * mask
        return twice_offset.to(like.dtype) * self.log_kappa

    def _weights(self, like: Tensor, mask: Tensor | None, power: int = 1) -> Tensor:
        """Return Δ²'s diagonal. Raises `ValueError` if it would overflow when the caller raises it to `power`."""
        log_weights = self._log_weights(like, mask)
        if not is_tracing() and (power * log_weights > math.log(torch.finfo(like.dtype).max)).any():
            raise ValueError(
                f"The weights of kappa = {self.kappa:.6g} overflow {like.dtype} at length {like.shape[-2]}. "
                "Bring kappa nearer to 1, or use the penalty, which cannot overflow."
            )
        return log_weights.exp()


class ReversalAttention(nn.Module):
    """Multi-head self-attention that is made to commute with `WeightedReversal`, by a penalty or a projection.

    forward(x [B, K, width], mask) gives the output [B, K, width] and a scalar to add to the loss: the mean
    penalty of the attention matrices, which is 0 for mode="project".
    """

    def __init__(
        self,
        width: int,
        heads: int = 4,
        *,
        mode: Literal["penalty", "project"] = "penalty",
        kappa: float = 1.0,
        learned: bool = False,
    ) -> None:
        super().__init__()
        if mode not in ("penalty", "project"):
            raise ValueError(f'mode must be "penalty" or "project", not {mode!r}.')
        self.width, self.mode = width, mode
        self.projections, self.reversal = AttentionProjections(width, heads), WeightedReversal(kappa, learned=learned)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        P, v, by_head = self._attend(x, mask)
        with full_precision(x):
            output = drop_rows(self.projections.merge(P @ v), mask)
        if self.mode == "project":
            return output, output.new_zeros(())
        penalties = self.reversal.penalty(P, by_head).mean(1)  # [B], 0 for a sequence that is all padding
        return output, penalties.mean() if by_head is None else penalties.sum() / by_head.any(-1).sum().clamp_min(1)

    def attention(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """Return the matrices that `forward` applies, [B, heads, K, K]."""
        P, _, by_head = self._attend(x, mask)
        return drop_pairs(P, by_head)

    def _attend(self, x: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor, Tensor | None]:
        if x.ndim != 3 or x.shape[-1] != self.width:
            raise ValueError(f"ReversalAttention takes x of shape [B, K, {self.width}], not {list(x.shape)}.")
        (x,) = candidate_rows(mask, x=x)
        by_head = None if mask is None else mask.expand(x.shape[:2])[:, None]
        with full_precision(x):
            q, k, v = self.projections.split(saturate(x))
            P = softmax_weights(q, k, by_head, causal=False, include_self=True)
        return self.reversal.project(P, by_head) if self.mode == "project" else P, v, by_head


def _checked(P: Tensor, mask: Tensor | None) -> Tensor:
    check_square(P, mask, "P")
    return drop_pairs(P.to(working_dtype(P)), mask)


def _commutator(P: Tensor, weights: Tensor, mask: Tensor | None) -> Tensor:
    return weights[..., None] * _reverse(P, mask, -2) - _reverse(P * weights[..., None, :], mask, -1)


def _reverse(x: Tensor, mask: Tensor | None, axis: int) -> Tensor:
    """Reverse the real positions along axis −2 or −1. Padding stays where it is."""
    if mask is None:
        return x.flip(axis)
    real_first = (~mask).byte().argsort(dim=-1, stable=True)
    partner = real_first.gather(-1, (mask.sum(-1, keepdim=True) - mask.cumsum(-1)).clamp_max(mask.shape[-1] - 1))
    partner = partner.where(mask, torch.arange(mask.shape[-1], device=mask.device))
    return x.gather(axis, (partner[..., None] if axis == -2 else partner[..., None, :]).expand_as(x))
