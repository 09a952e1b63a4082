"""What every operator does first: check its arguments, widen them, and take padding out."""

import contextlib
from contextlib import AbstractContextManager

import torch
from torch import Tensor
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

Gain = float | Tensor

LARGEST = {dtype: torch.finfo(dtype).max ** (1 / 3) for dtype in (torch.float32, torch.float64)}


def is_tracing() -> bool:
    """Return whether operations are being recorded or transformed, so that Python must not read a tensor's value."""
    return torch.compiler.is_compiling() or is_in_torch_dispatch_mode() or torch._C._are_functorch_transforms_active()


def working_dtype(*tensors: Tensor) -> torch.dtype:
    """Return float32, or the widest dtype among `tensors` if that is wider."""
    dtype = torch.float32
    for tensor in tensors:
        if tensor.dtype != dtype:
            dtype = torch.promote_types(dtype, tensor.dtype)
    if dtype.is_complex:
        raise TypeError(f"Operands must be real, not {dtype}.")
    return dtype


def full_precision(like: Tensor) -> AbstractContextManager[object]:
    """Turn autocast off on the device of `like`: q·k overflows in half precision, and scores tie."""
    kind = like.device.type
    if kind != "meta" and torch.is_autocast_enabled(kind):
        return torch.autocast(kind, enabled=False)
    return contextlib.nullcontext()


def saturate(x: Tensor) -> Tensor:
    """Hold values to ±7e12 in float32, so that sums of their products stay finite."""
    limit = LARGEST[x.dtype]
    return torch.nn.functional.hardtanh(x, -limit, limit)


def product(left: Tensor, right: Tensor) -> Tensor:
    """Return left @ right. On small sets, the reshaping that matmul does costs more than its arithmetic."""
    return left.bmm(right) if left.ndim == 3 else left @ right


def checked_gain(gain: Gain, like: Tensor, name: str = "gain") -> Gain:
    """Return `gain` as a number, or as a scalar tensor of `like`'s dtype and device.

    A gain outside [0, 1) raises `ValueError`. While tracing, a tensor's value cannot be read, so it becomes NaN.
    """
    if isinstance(gain, Tensor):
        if gain.numel() != 1:
            raise ValueError(f"{name} must be one number, not a tensor of shape {list(gain.shape)}.")
        scalar = gain.reshape(()).to(like)
        if is_tracing():
            return scalar.where((scalar >= 0) & (scalar < 1), torch.nan)
        _check_range(name, gain.item(), like.dtype)
        return scalar
    _check_range(name, gain, like.dtype)
    return float(gain)


def as_tensor(gain: Gain, like: Tensor) -> Tensor:
    return gain if isinstance(gain, Tensor) else like.new_full((), gain)


def _check_range(name: str, gain: float, dtype: torch.dtype) -> None:
    if not 0 <= gain < 1:
        raise ValueError(f"{name} must lie in [0, 1), not {gain}: nothing else keeps the resolvent from its pole.")
    if 1 - gain <= torch.finfo(dtype).eps / 4:
        raise ValueError(f"{name} = {gain} rounds to 1 in {dtype}. Lower it, or pass float64 operands.")


def check_count(name: str, value: int, least: int = 1) -> None:
    if not isinstance(value, int) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_mask(mask: Tensor | None, candidates: torch.Size) -> None:
    """Raise unless `mask` is boolean and has the shape `candidates` [..., K], that with some leading 1s, or [K]."""
    if mask is None:
        return
    if mask.dtype != torch.bool:
        raise TypeError(f"mask must be boolean, True for a real candidate, not {mask.dtype}.")
    # [B, K] beside [B, heads, K] would broadcast along the wrong axis whenever B = heads.
    aligned = mask.ndim in (1, len(candidates)) and mask.shape[-1:] == candidates[-1:]
    if not aligned or any(own != 1 and own != full for own, full in zip(mask.shape[:-1], candidates, strict=False)):
        raise ValueError(f"mask has shape {list(mask.shape)}, but the candidates have shape {list(candidates)}.")


def check_scores(scores: Tensor, mask: Tensor | None, name: str = "scores") -> None:
    if scores.ndim < 1 or scores.shape[-1] < 1:
        raise ValueError(f"{name} must have shape [..., K] with K ≥ 1, not {list(scores.shape)}.")
    check_mask(mask, scores.shape)


def drop_rows(x: Tensor, mask: Tensor | None) -> Tensor:
    """Zero the masked rows of x [..., K, D], whatever they hold, NaN included."""
    return x if mask is None else x.where(mask[..., None], 0)


def drop_pairs(matrix: Tensor, mask: Tensor | None) -> Tensor:
    """Zero the masked rows and columns of a matrix [..., K, K]."""
    return matrix if mask is None else matrix.where(mask[..., None] & mask[..., None, :], 0)


def fill_masked(scores: Tensor, mask: Tensor | None, value: float) -> Tensor:
    return scores if mask is None else scores.where(mask, value)


def chosen_first(chosen: Tensor) -> Tensor:
    """Return the fewest indices [..., n] that include every True of `chosen` [..., K]. While tracing, n is K."""
    fixed = is_tracing() or chosen.is_meta or chosen.numel() == 0
    return chosen.byte().topk(chosen.shape[-1] if fixed else max(1, int(chosen.sum(-1).max()))).indices


def candidate_rows(mask: Tensor | None, **named: Tensor) -> list[Tensor]:
    """Check that the operands [..., K, D] describe the same candidates. Return them widened, with masked rows zero."""
    operands = list(named.values())
    candidates = operands[0].shape[:-1]
    for x in operands:
        if x.shape[:-1] != candidates or not candidates or candidates[-1] < 1:
            shapes = ", ".join(f"{name} is {list(x.shape)}" for name, x in named.items())
            raise ValueError(f"Expected shape [..., K, D] with K ≥ 1, and the same [..., K] throughout, but {shapes}.")
    check_mask(mask, candidates)
    dtype = working_dtype(*operands)
    return [drop_rows(x if x.dtype == dtype else x.to(dtype), mask) for x in operands]


def check_square(matrix: Tensor, mask: Tensor | None, name: str) -> None:
    if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2] or matrix.shape[-1] < 1:
        raise ValueError(f"{name} must have shape [..., K, K] with K ≥ 1, not {list(matrix.shape)}.")
    check_mask(mask, matrix.shape[:-1])


def episodes_per_chunk(numbers_each: int, like: Tensor) -> int:
    """Return how many episodes to work on at once: enough to fill a CPU's cache, or to keep a GPU busy."""
    return max(1, (2**20 if like.is_cpu else 2**26) // max(1, numbers_each))
