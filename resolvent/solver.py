"""Applies the resolvent of a full K × K coupling, a few episodes at a time, by the cheaper of iteration and LU."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from resolvent.couplings import signed_weights, softmax_weights
from resolvent.linear import ImplicitSolve, Solver, direct, series
from resolvent.operands import Gain, as_tensor, episodes_per_chunk, full_precision, is_tracing, product

Coupling = Literal["softmax", "signed"]

# Below these sizes, the solver's bookkeeping costs more than it saves on a plain solve.
FEWEST_CANDIDATES = 48
FEWEST_ENTRIES = 2**15
# After a chunk has needed LU, iteration is tried again only once in this many chunks.
RETRY_EVERY = 4


@dataclass
class Read:
    """Computes (I − gW)⁻¹b, where W is a coupling of q and k at gain 1, and b is v or, with `attend_first`, Wv."""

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

    def __call__(self, q: Tensor, k: Tensor, v: Tensor, gain: Gain, mask: Tensor | None) -> Tensor:
        """The operands [..., K, D] must be checked already, and finite. Masked rows of the result mean nothing."""
        shape, candidates = v.shape, v.shape[-2]
        if is_tracing() or math.prod(shape[:-1]) * candidates < FEWEST_ENTRIES or v.is_meta or not shape[-1]:
            return self.at_once(q, k, v, gain, mask, None)
        if v.ndim != 3:
            q, k, v = (x.reshape(-1, candidates, x.shape[-1]) for x in (q, k, v))
        if mask is not None:
            mask = mask.expand(shape[:-1]).reshape(-1, candidates)
        if len(v) > episodes_per_chunk(candidates**2, v):
            x = _ChunkedRead.apply(q, k, v, as_tensor(gain, v), mask, self)
        else:
            x = self.at_once(q, k, v, gain, mask, self.solver(v))
        return x if len(shape) == 3 else x.reshape(shape)

    def solver(self, v: Tensor) -> Solver | None:
        """Return a solver for sets like `v`, or None if ordinary torch operations would be as fast."""
        if self.hops is not None or self.causal or v.shape[-2] < FEWEST_CANDIDATES:
            return None
        return Solver(self.tolerance or (1e-12 if v.dtype == torch.float64 else 1e-5), self.coupling == "softmax")

    def at_once(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        gain: Gain,
        mask: Tensor | None,
        solver: Solver | None,
        known: Tensor | None = None,
    ) -> Tensor:
        """Solve for all these episodes together. With no `solver`, no step depends on a value, so it can be traced."""
        if self.coupling == "signed":
            weights = signed_weights(q, k, mask, self.causal)
        else:
            weights = softmax_weights(q, k, mask, self.causal, self.include_self)
        b = product(weights, v) if self.attend_first else v
        if solver is not None:
            return ImplicitSolve.apply(weights, as_tensor(gain, b), b, solver, known)
        return direct(weights, gain, b, self.causal) if self.hops is None else series(weights, b, self.hops, gain)


def _chunks(v: Tensor, mask: Tensor | None) -> Iterator[tuple[slice, Tensor | None]]:
    step = episodes_per_chunk(v.shape[-2] ** 2, v)
    for start in range(0, len(v), step):
        rows = slice(start, start + step)
        yield rows, None if mask is None else mask[rows]


class _ChunkedRead(torch.autograd.Function):
    """Solves a chunk of episodes at a time. To save memory, the backward pass builds each chunk's coupling again."""

    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, gain: Tensor, mask: Tensor | None, read: Read) -> Tensor:
        x = v.new_empty(v.shape)
        ctx.read, ctx.solvers = read, []
        for number, (rows, live) in enumerate(_chunks(v, mask)):
            solver = read.solver(v)
            if solver is not None and number % RETRY_EVERY:
                solver.iterating = ctx.solvers[-1].iterating
            x[rows] = read.at_once(q[rows], k[rows], v[rows], gain, live, solver)
            if solver is not None:
                solver.factors = None
            ctx.solvers.append(solver)
        ctx.save_for_backward(q, k, v, gain, mask, x)
        return x

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        q, k, v, gain, mask, x = ctx.saved_tensors
        again = torch.is_grad_enabled()  # this gradient is to be differentiated in its turn
        by_q, by_k, by_v, by_gain = (torch.zeros_like(operand) for operand in (q, k, v, gain))
        for (rows, live), solver in zip(_chunks(v, mask), ctx.solvers, strict=True):
            with torch.enable_grad(), full_precision(v):
                part = [_differentiable(operand, again) for operand in (q[rows], k[rows], v[rows], gain)]
                output = ctx.read.at_once(*part, live, solver, x[rows].detach())
                # A scalar, because passing the upstream gradient as an argument makes torch import SymPy.
                found = torch.autograd.grad((output * upstream[0][rows]).sum(), part, create_graph=again)
            by_q[rows], by_k[rows], by_v[rows], by_gain = *found[:3], by_gain + found[3]
        return by_q, by_k, by_v, by_gain, None, None


def _differentiable(operand: Tensor, keep_history: bool) -> Tensor:
    return operand.view_as(operand) if keep_history and operand.requires_grad else operand.detach().requires_grad_()
