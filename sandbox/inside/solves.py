"""Measure the matrices M that a graph solves against, as couplings I - M."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from sandbox.graph import Node
from sandbox.inside.interpreter import Call, Watch
from sandbox.messages import Solve
from sandbox.operations import SOLVES, family

MAX_DISTURBED = 32  # any further solves are measured, but earn no credit for bearing on the scores


def inspect_solves(score: Callable[[Watch], Tensor]) -> list[Solve]:
    seen: dict[int, tuple[str, list[Tensor]]] = {}

    def note(place: int, node: Node, call: Call, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if family(node.op) in SOLVES:
            seen.setdefault(place, (node.op, []))[1].append(_measure(_matrix(node, args, kwargs)))
        return call(*args, **kwargs)

    scores = score(note)
    solves = []
    for number, (place, (op, measures)) in enumerate(seen.items()):
        radius, most_negative, row_sum, spread = torch.stack(measures).amax(0).tolist()
        influence = _influence(score, place, scores) if number < MAX_DISTURBED else 0.0
        solves.append(Solve(op, influence, radius, -most_negative, row_sum, spread))
    return solves


def _matrix(node: Node, args: list[Any], kwargs: dict[str, Any]) -> Tensor:
    """The matrix as the operation reads it. Factors may be hand-made, so they are multiplied out."""
    name = family(node.op)
    matrix = args[SOLVES[name]]
    matrix = matrix.to(torch.promote_types(matrix.dtype, torch.float64))
    if name == "linalg_lu_solve":
        rows, lower, upper = torch.lu_unpack(matrix, args[1])
        return rows @ lower @ upper
    if name in ("cholesky_solve", "cholesky_inverse"):
        lower = (matrix.mH if any(args[SOLVES[name] + 1 :]) else matrix).tril()
        return lower @ lower.mH
    if "triangular" not in node.op:
        return matrix
    options = dict(zip(("upper", "transpose", "unitriangular"), args[2:], strict=False)) | kwargs
    matrix = matrix.triu() if options.get("upper", True) else matrix.tril()
    if options.get("unitriangular"):
        matrix.diagonal(dim1=-2, dim2=-1).fill_(1)
    return matrix


def _measure(matrix: Tensor) -> Tensor:
    """The worst of each measure over a batch of matrices. Greater is worse."""
    if matrix.shape[-1] != matrix.shape[-2] or not matrix.numel() or not matrix.isfinite().all():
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
    generator = torch.Generator().manual_seed(0)

    def scramble(tensor: Tensor) -> Tensor:
        if not (tensor.is_floating_point() or tensor.is_complex()):
            return tensor
        return tensor * (0.1 + 2 * torch.rand(tensor.shape, generator=generator)).to(tensor.dtype)

    def disturb(place: int, node: Node, call: Call, args: list[Any], kwargs: dict[str, Any]) -> Any:
        result = call(*args, **kwargs)
        return tree_map_only(Tensor, scramble, result) if place == solve else result

    def spread(values: Tensor) -> Tensor:
        values = values.where(scores.isfinite(), torch.nan)
        return (values - values.nanmean(1, keepdim=True)).abs().nanmean()

    return (spread(score(disturb) - scores) / spread(scores)).nan_to_num().item()
