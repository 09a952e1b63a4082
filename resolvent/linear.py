"""Ways to get x = (I − gW)⁻¹b from checked operands: W [..., K, K] with ‖W‖∞ ≤ 1, and b [..., K, D]."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from resolvent.operands import Gain, full_precision, product

# Up to this K, LAPACK's cost for each column of b exceeds that of inverting and multiplying.
LARGEST_TO_INVERT = 16
# Below this K, LU takes no longer than the few products that the quickest series needs.
SMALLEST_TO_ITERATE = 96
# From this K, MKL's LU of a batch hangs once torch.set_num_threads has asked for more than one (torch 2.14).
SMALLEST_THAT_HANGS = 150


def series(coupling: Tensor, b: Tensor, hops: int, gain: Gain | None = None) -> Tensor:
    """Return b + Ab + … + Aᴴb for H = `hops`, where A is `coupling`, times `gain` if one is given."""
    if gain is not None and b.shape[-2] <= b.shape[-1] * hops:  # scale whichever has fewer entries
        coupling, gain = gain * coupling, None
    x = b
    for _ in range(hops):
        x = b + (product(coupling, x) if gain is None else gain * product(coupling, x))
    return x


def direct(weights: Tensor, gain: Gain, b: Tensor, lower: bool = False) -> Tensor:
    """Solve by LU, or by substitution if W is `lower` triangular, in operations that autograd can follow."""
    size, columns = b.shape[-2:]
    identity = torch.eye(size, dtype=b.dtype, device=b.device)
    system = identity - gain * weights if isinstance(gain, Tensor) else identity.sub(weights, alpha=gain)
    if lower:
        return torch.linalg.solve_triangular(system, b, upper=False)
    # The system is diagonally dominant, so there is no failure to wait for on a GPU.
    if size <= LARGEST_TO_INVERT and columns >= 2 * size:
        return product(torch.linalg.inv_ex(system).inverse, b)
    return solve_each(lambda system, b: torch.linalg.solve_ex(system, b).result, system, b)


def solve_each(solve: Callable[[Tensor, Tensor], Tensor], system: Tensor, b: Tensor) -> Tensor:
    """Return solve(system, b), taking one matrix at a time where LAPACK cannot be trusted with the batch."""
    if not _batch_may_hang(system):
        return solve(system, b)
    return torch.stack([solve(*pair) for pair in zip(system.flatten(0, -3), b.flatten(0, -3), strict=True)]).view_as(b)


def _batch_may_hang(system: Tensor) -> bool:
    if not system.is_cpu or system.shape[-1] < SMALLEST_THAT_HANGS or math.prod(system.shape[:-2]) < 2:
        return False
    return torch.compiler.is_compiling() or torch.get_num_threads() > 1


def _factor(system: Tensor) -> tuple[Tensor, Tensor]:
    if not _batch_may_hang(system):
        return torch.linalg.lu_factor_ex(system)[:2]
    factors, pivots, _ = zip(*map(torch.linalg.lu_factor_ex, system), strict=True)
    return torch.stack([each.mT for each in factors]).mT, torch.stack(pivots)


def products_per_factoring(size: int, columns: int) -> int:
    """Estimate how many products Wb take as long as one LU solve. Fitted for K from 128 to 2,048."""
    return 11 + size // (2 * max(columns, 16))


def iterate(
    weights: Tensor, gain: float, b: Tensor, tolerance: float, *, stochastic: bool, adjoint: bool = False
) -> Tensor | None:
    """Sum the series until its tail is provably within tolerance. Gives None as soon as LU looks cheaper.

    A stochastic W has the eigenvalue 1, which holds the plain series to the rate g. With A = gW,

        (1 − g)(I − A)⁻¹b = b + d + Ad + A²d + …,    d = (A − g)b,

    and d has no part along that eigenvector, so these terms fall at g times the second eigenvalue.
    Whatever the rate, the tail after a term t is at most ‖t‖ g/(1 − g). `adjoint` solves against Wᵀ,
    which contracts column sums and not maxima. Operands are [B, K, K] and [B, K, D].
    """
    pole, limits = gain if stochastic else 0.0, torch.finfo(b.dtype)
    # Terms below the rounding of the sum cannot improve it.
    target = max(tolerance * (1 - gain) / (gain + tolerance), 2 * limits.eps)
    budget = products_per_factoring(*b.shape[-2:])
    # As rows [B, D, K]: for few columns, BLAS is several times faster that way round.
    step, rows = weights if adjoint else weights.mT, b.mT.contiguous()
    term = torch.baddbmm(rows, rows, step, beta=-pole, alpha=gain)
    total, before = rows + term, _norm(term, adjoint)
    spent, steps = 0, 1
    while True:
        for power in range(spent + 1, spent + steps + 1):
            term = term.bmm(step)
            total.add_(term, alpha=gain**power)
        spent += steps
        now, whole = gain**spent * _norm(term, adjoint), _norm(total, adjoint).clamp_min(limits.tiny)
        earlier, size = (torch.stack([before, now]) / whole).amax(1).tolist()
        if size <= target:
            return total.div_(1 - pole).mT
        if not size < earlier < math.inf:  # NaN leaves here too
            return None
        # Norms cost as much as products on small sets, so skip to where the present rate would finish.
        before, steps = now, math.ceil(steps * math.log(target / size) / math.log(size / earlier))
        if steps > min(budget, 2 * budget - spent):
            return None


def _norm(rows: Tensor, adjoint: bool) -> Tensor:
    return rows.abs().sum(-1).amax(-1) if adjoint else rows.abs().amax((-2, -1))


class Solver:
    """Solves against one W [B, K, K] and its transpose: by iteration until that once proves slow, then by LU."""

    def __init__(self, tolerance: float, stochastic: bool) -> None:
        self.tolerance, self.stochastic = tolerance, stochastic
        self.iterating = True
        self.factors: tuple[Tensor, Tensor] | None = None

    def solve(self, weights: Tensor, gain: Tensor, b: Tensor, adjoint: bool = False) -> Tensor:
        if self.iterating and b.shape[-2] >= SMALLEST_TO_ITERATE:
            x = iterate(weights, gain.item(), b, self.tolerance, stochastic=self.stochastic, adjoint=adjoint)
            if x is not None:
                return x
            self.iterating = False
        if self.factors is None:
            system = weights * -gain
            system.diagonal(dim1=-2, dim2=-1).add_(1)
            # The transpose is already in LAPACK's layout, and its dominant diagonal needs no row swaps.
            self.factors = _factor(system.mT)
        return torch.linalg.lu_solve(*self.factors, b, adjoint=not adjoint)


class ImplicitSolve(torch.autograd.Function):
    """A solve whose gradient comes from a second solve. `known` is the solution, if an earlier pass found it."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, gain: Tensor, b: Tensor, solver: Solver, known: Tensor | None) -> Tensor:
        x = (solver.solve(weights, gain, b) if known is None else known).clone(memory_format=torch.contiguous_format)
        ctx.solver = solver
        ctx.save_for_backward(weights, gain, x)
        return x

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        weights, gain, x = ctx.saved_tensors
        with full_precision(x):
            if torch.is_grad_enabled():  # this gradient is to be differentiated in its turn
                y = direct(weights.mT, gain, upstream[0])
            else:
                y = ctx.solver.solve(weights, gain, upstream[0], adjoint=True)
                ctx.solver.factors = None
            by_weights = (gain * y) @ x.mT if ctx.needs_input_grad[0] else None
            by_gain = ((y.mT @ weights) * x.mT).sum() if ctx.needs_input_grad[1] else None
        return by_weights, by_gain, y, None, None
