"""Faster forms of operations that torch computes one tiny matrix or row at a time. They agree to rounding."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Call = Callable[..., Any]

SMALL = 8  # the longest side of a matrix that gains


def for_small_sets(op: str, call: Call) -> Call:
    """Return a function that does what `call`, the operator `op`, does."""
    if not (faster := FASTER.get(op)):
        return call
    strides: dict[object, tuple[int, ...]] = {}

    def either(*args: Any, **kwargs: Any) -> Any:
        tensors = [each for each in args if isinstance(each, Tensor)]
        layouts = tuple((tensor.shape, tensor.stride(), tensor.dtype) for tensor in tensors)
        if layouts not in strides:
            # torch checks the arguments, and shows how its result is laid out, on which a later view may depend.
            with torch.random.fork_rng(devices=[]):
                strides[layouts] = call(*args, **kwargs).stride()
        if tensors[0].dtype != torch.float32 or (result := faster(*args, **kwargs)) is None:
            return call(*args, **kwargs)
        return result.new_empty_strided(result.shape, strides[layouts]).copy_(result)

    return either


def _attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    dropout: float = 0,
    causal: bool = False,
    **options: Any,
) -> Tensor | None:
    """With the episodes and heads along the last axis, each step is one long vectorised loop."""
    alike = q.ndim == 4 and q.shape[:2] == k.shape[:2] == v.shape[:2] and k.ndim == v.ndim == 4
    if not alike or dropout or causal or max(q.shape[2], k.shape[2]) > SMALL or not (q.numel() and k.numel()):
        return None
    batch, heads, queries, width = q.shape
    scale = width**-0.5 if options.get("scale") is None else options["scale"]
    q, k, v = (each.permute(2, 3, 0, 1).contiguous() for each in (q, k, v))  # [K, D, B, heads]
    logits = (q[:, None] * k).sum(2) * scale  # [queries, keys, B, heads]
    if mask is None:
        weights = logits.softmax(1)
    else:
        mask = mask.expand(batch, heads, queries, len(k)).permute(2, 3, 0, 1)
        hidden = logits.where(mask, -torch.inf) if mask.dtype == torch.bool else logits + mask
        weights = torch._safe_softmax(hidden, 1)  # a query with no key gives zeros
    return (weights[:, :, None] * v).sum(1).permute(2, 3, 0, 1)


def _solve(matrix: Tensor, right: Tensor, left: bool = True) -> Tensor | None:
    """One inverse serves every column, and the backward pass too."""
    alike = matrix.ndim == right.ndim == 3 and len(matrix) == len(right)
    if not (alike and left and matrix.shape[2] <= min(SMALL, right.shape[2] // 2)):
        return None
    return torch.linalg.inv(matrix).bmm(right)


def _softmax(x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor | None:
    if dtype or x.ndim < 2 or dim not in (-1, x.ndim - 1) or x.shape[-1] > SMALL:
        return None
    return x.movedim(-1, 0).softmax(0).movedim(0, -1)


FASTER: dict[str, Callable[..., Tensor | None]] = {
    "scaled_dot_product_attention.default": _attention,
    "linalg_solve.default": _solve,
    "softmax.int": _softmax,
}
