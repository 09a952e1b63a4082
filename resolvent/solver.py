"""Reads through a full coupling, a few episodes at a time, by whichever of iteration and LU is cheaper."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from resolvent.couplings import signed_weights, softmax_weights
from resolvent.linear import factor_and_solve, iterate, series
from resolvent.operands import episodes_per_chunk, full_precision, is_tracing

Coupling = Literal["softmax", "signed"]

# Below these sizes, iteration's bookkeeping costs more than LU does.
FEWEST_CANDIDATES_TO_ITERATE = 48
FEWEST_ENTRIES_TO_ITERATE = 2**16


@dataclass(frozen=True)
class Read:
    """x = (I − gW)⁻¹b, where W is a coupling of q and k at gain 1, and b is v or, with `attend_first`, Wv."""

    coupling: Coupling
    causal: bool = False
    include_self: bool = False
    attend_first: bool = False
    hops: int | None = None  # None is the whole series
    tolerance: float | None = None

    def __post_init__(self) -> None:
        if self.coupling not in ("softmax", "signed"):
            raise ValueError(f'coupling must be "softmax" or "signed", not {self.coupling!r}.')
        if self.tolerance is not None and not 0 < self.tolerance < 1:
            raise ValueError(f"tolerance must lie in (0, 1), not {self.tolerance}.")

    def __call__(self, q: Tensor, k: Tensor, v: Tensor, gain: Tensor, mask: Tensor | None) -> Tensor:
        """Operands are checked, finite where masked, and [..., K, D]. Masked rows of the result mean nothing."""
        if is_tracing() or not self._worth_chunking(v):
            return self.plain(q, k, v, gain, mask)
        shape, candidates = v.shape, v.shape[-2]
        if mask is not None:
            mask = mask.expand(shape[:-1]).reshape(-1, candidates)
        q, k, v = (x.reshape(-1, candidates, x.shape[-1]) for x in (q, k, v))
        return _ChunkedRead.apply(q, k, v, gain, mask, self).view(shape)

    def plain(self, q: Tensor, k: Tensor, v: Tensor, gain: Tensor, mask: Tensor | None) -> Tensor:
        """Ordinary differentiable operations, the same whatever the values are."""
        weights, b = self.system(q, k, v, mask)
        if self.hops is not None:
            return series(weights, gain, b, self.hops)
        return factor_and_solve(weights, gain, b, "lower" if self.causal else None)

    def system(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        if self.coupling == "signed":
            weights = signed_weights(q, k, mask, self.causal)
        else:
            weights = softmax_weights(q, k, mask, self.causal, self.include_self)
        return weights, weights @ v if self.attend_first else v

    def solve(
        self, weights: Tensor, gain: Tensor, b: Tensor, adjoint: bool, try_iterating: bool
    ) -> tuple[Tensor, bool]:
        """The solution against W or its transpose, and whether iteration found it."""
        if adjoint:
            weights = weights.mT
        if self.causal:
            return factor_and_solve(weights, gain, b, "upper" if adjoint else "lower"), False
        if try_iterating and b.shape[-2] >= FEWEST_CANDIDATES_TO_ITERATE:
            tolerance = self.tolerance or (1e-12 if b.dtype == torch.float64 else 1e-5)
            x = iterate(weights, gain.item(), b, tolerance, self.coupling == "softmax", adjoint)
            if x is not None:
                return x, True
        return factor_and_solve(weights, gain, b), False

    def _worth_chunking(self, v: Tensor) -> bool:
        candidates, episodes = v.shape[-2], v.shape[:-2].numel()
        if v.numel() == 0 or v.is_meta:
            return False
        if episodes > episodes_per_chunk(candidates**2, v):
            return True
        iterates = self.hops is None and not self.causal and candidates >= FEWEST_CANDIDATES_TO_ITERATE
        return iterates and episodes * candidates**2 >= FEWEST_ENTRIES_TO_ITERATE


def _chunks(v: Tensor, mask: Tensor | None) -> Iterator[tuple[slice, Tensor | None]]:
    step = episodes_per_chunk(v.shape[-2] ** 2, v)
    for start in range(0, len(v), step):
        rows = slice(start, start + step)
        yield rows, None if mask is None else mask[rows]


class _ChunkedRead(torch.autograd.Function):
    """Keeps no K × K matrix for the backward pass, which builds each chunk's coupling again."""

    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, gain: Tensor, mask: Tensor | None, read: Read) -> Tensor:
        x = v.new_empty(v.shape)
        ctx.read, ctx.iterated = read, []
        for rows, live in _chunks(v, mask):
            if read.hops is not None:
                x[rows] = read.plain(q[rows], k[rows], v[rows], gain, live)
                continue
            weights, b = read.system(q[rows], k[rows], v[rows], live)
            x[rows], iterated = read.solve(weights, gain, b, adjoint=False, try_iterating=True)
            ctx.iterated.append(iterated)
        ctx.save_for_backward(q, k, v, gain, mask, x)
        return x

    @staticmethod
    def backward(ctx: Any, *upstreams: Tensor) -> tuple[Tensor | None, ...]:
        q, k, v, gain, mask, x = ctx.saved_tensors
        read, (upstream,) = ctx.read, upstreams
        again = torch.is_grad_enabled()  # this gradient is to be differentiated in its turn
        gradients = [torch.zeros_like(operand) for operand in (q, k, v, gain)]
        for number, (rows, live) in enumerate(_chunks(v, mask)):
            with torch.enable_grad(), full_precision(v):
                part = [_differentiable(operand, again) for operand in (q[rows], k[rows], v[rows], gain)]
                if again or read.hops is not None:
                    output, seed = read.plain(*part, live), upstream[rows]
                else:
                    # x = b + gWx, so pull y = (I − gWᵀ)⁻¹ upstream back through one step, with x held still.
                    weights, b = read.system(*part[:3], live)
                    output = b + part[3] * (weights @ x[rows].detach())
                    with torch.no_grad():
                        seed, _ = read.solve(weights, gain, upstream[rows], True, ctx.iterated[number])
                found = torch.autograd.grad(output, part, seed, create_graph=again, materialize_grads=True)
            for whole, piece in zip(gradients[:3], found, strict=False):
                whole[rows] = piece
            gradients[3] = gradients[3] + found[3]
        return *gradients, None, None


def _differentiable(operand: Tensor, keep_history: bool) -> Tensor:
    return operand.view_as(operand) if keep_history and operand.requires_grad else operand.detach().requires_grad_()
