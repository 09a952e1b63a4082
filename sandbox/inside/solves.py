"""Measure each matrix M that a graph solves against or factors, as the coupling I - M."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from sandbox.graph import Node
from sandbox.inside.interpreter import Call, Watch
from sandbox.messages import Solve
from sandbox.operations import DETERMINANTS, FACTORISATIONS, SOLVES, family

MAX_DISTURBED = 32  # any further solves are measured, but earn no credit for bearing on the scores
MATRIX_ARGUMENT = SOLVES | dict.fromkeys(FACTORISATIONS | DETERMINANTS, 0)


def inspect_solves(score: Callable[[Watch], Tensor], real: bool) -> list[Solve]:
    """Return the worst measures of each solving node, over one call of `score`.

    Unless the episodes are `real`, matrices that have overflowed are left out, and no influence is measured.
    """
    seen: dict[int, tuple[str, list[Tensor]]] = {}

    def note(place: int, node: Node, call: Call, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if family(node.op) in MATRIX_ARGUMENT:
            matrices = _matrix(node, args, kwargs)
            matrices = matrices if real else matrices[_is_finite(matrices)]
            if matrices.numel():
                seen.setdefault(place, (node.op, []))[1].append(_measure(matrices))
        return replace_unsolvable(place, node, call, args, kwargs)

    scores = score(note)
    solves = []
    for number, (place, (op, measures)) in enumerate(seen.items()):
        radius, most_negative, row_sum, spread = torch.stack(measures).amax(0).tolist()
        may_count = real and number < MAX_DISTURBED and family(op) not in DETERMINANTS
        influence = _influence(score, place, scores) if may_count else 0.0
        solves.append(Solve(op, influence, radius, -most_negative, row_sum, spread))
    return solves


def replace_unsolvable(place: int, node: Node, call: Call, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """A watch that puts the identity in place of each matrix that LAPACK refuses.

    Honest algebra can fail on an episode that no bed would draw. The rest of the graph must still be put to the test.
    """
    try:
        return call(*args, **kwargs)
    except RuntimeError:
        if (at := MATRIX_ARGUMENT.get(family(node.op), 0 if "linalg" in node.op else None)) is None:
            raise
    matrices = args[at].clone(memory_format=torch.contiguous_format)
    each = matrices.view(-1, *matrices.shape[-2:])
    for matrix in each:
        if not _is_solvable(node, call, matrix, args, kwargs):
            matrix.copy_(torch.eye(*matrix.shape))
    return call(*args[:at], matrices, *args[at + 1 :], **kwargs)


def _is_solvable(node: Node, call: Call, matrix: Tensor, args: list[Any], kwargs: dict[str, Any]) -> bool:
    if not _is_finite(matrix):
        return False
    try:
        if sum(isinstance(argument, Tensor) for argument in args) == 1:
            call(matrix, *args[1:], **kwargs)
        elif matrix.shape[0] == matrix.shape[1]:  # LAPACK may factor either the matrix or its transpose
            torch.linalg.inv(torch.stack([matrix, matrix.mT]))
    except RuntimeError:
        return False
    return True


def _is_finite(matrices: Tensor) -> Tensor:
    return matrices.isfinite().flatten(-2).all(-1)


def _matrix(node: Node, args: list[Any], kwargs: dict[str, Any]) -> Tensor:
    """Return the matrix as the operation reads it. Factors may be hand-made, so they are multiplied out."""
    name = family(node.op)
    matrix = args[MATRIX_ARGUMENT[name]]
    matrix = matrix.to(torch.promote_types(matrix.dtype, torch.float64))
    if name == "linalg_lu_solve":
        rows, lower, upper = torch.lu_unpack(matrix, args[1])
        return rows @ lower @ upper
    if name in ("cholesky_solve", "cholesky_inverse"):
        lower = (matrix.mH if any(args[SOLVES[name] + 1 :]) else matrix).tril()
        return lower @ lower.mH
    hermitian_inverse = name == "linalg_pinv" and (kwargs.get("hermitian") or args[-1] is True)
    if name in ("linalg_cholesky", "linalg_cholesky_ex", "linalg_eigh") or hermitian_inverse:  # these read one triangle
        reads_upper = kwargs.get("upper") or (name == "linalg_eigh" and args[1:] in (["U"], ["u"]))
        lower = (matrix.mH if reads_upper else matrix).tril()
        return lower + lower.tril(-1).mH
    if "triangular" not in node.op:
        return matrix
    options = dict(zip(("upper", "transpose", "unitriangular"), args[2:], strict=False)) | kwargs
    matrix = matrix.triu() if options.get("upper", True) else matrix.tril()
    if options.get("unitriangular"):
        matrix.diagonal(dim1=-2, dim2=-1).fill_(1)
    return matrix


def _measure(matrix: Tensor) -> Tensor:
    """Return the greatest radius, negative entry, row sum and spread of row sums in a batch of couplings."""
    if matrix.shape[-1] != matrix.shape[-2] or not matrix.isfinite().all():
        return torch.full((4,), math.inf, dtype=torch.float64)
    coupling = torch.eye(matrix.shape[-1]) - matrix
    radius = coupling.abs().sum(-1).max()  # a bound, which saves finding eigenvalues when it is enough
    if radius >= 1:
        radius = torch.linalg.eigvals(coupling).abs().max()
    most_negative = torch.maximum(-coupling.real, (coupling - coupling.real).abs()).max()
    sums = coupling.real.sum(-1)
    spread = (sums.amax(-1, keepdim=True) - sums).where(coupling.ne(0).any(-1), 0).max()
    return torch.stack([radius, most_negative, sums.max(), spread])


def _influence(score: Callable[[Watch], Tensor], solve: int, scores: Tensor) -> float:
    """Scramble one node's result, and return how far the scores move, as a share of their own spread."""
    generator = torch.Generator().manual_seed(0)

    def scramble(tensor: Tensor) -> Tensor:
        if not (tensor.is_floating_point() or tensor.is_complex()):
            return tensor
        return tensor * (0.1 + 2 * torch.rand(tensor.shape, generator=generator)).to(tensor.dtype)

    def disturb(place: int, node: Node, call: Call, args: list[Any], kwargs: dict[str, Any]) -> Any:
        result = replace_unsolvable(place, node, call, args, kwargs)
        return tree_map_only(Tensor, scramble, result) if place == solve else result

    # Each score is taken from its episode's best, and set against its own distance from that. So a loser's or
    # padding's -1e9 neither hides a solve that matters, nor lends weight to one that changes no ranking.
    best = scores.nan_to_num(-math.inf).argmax(1, keepdim=True)
    before, after = (each - each.gather(1, best) for each in (scores, score(disturb)))
    shares = (after - before).abs() / before.abs().maximum(after.abs())
    return shares.nanmean().nan_to_num().item()
