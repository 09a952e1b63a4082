"""The calling convention of every head and rule."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from resolvent.operands import check_count, check_mask, drop_rows, fill_masked, full_precision, saturate, working_dtype


class Ranker(nn.Module):
    """The base class of heads and rules. Subclasses implement `score`.

    Call it with features x [B, K, F], for B episodes of K candidates, and optionally a boolean `mask` [B, K] that is
    True for a real candidate. It returns scores [B, K], higher is better, with −∞ for a masked candidate. They are
    float32, or float64 if x is. It raises `ValueError` for a wrong shape, and `TypeError` for a wrong dtype.
    """

    def __init__(self, features: int) -> None:
        super().__init__()
        check_count("features", features)
        self.features = features

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        x, mask = self.prepare(x, mask)
        with full_precision(x):
            return fill_masked(self.score(x, mask), mask, -torch.inf)

    def score(self, x: Tensor, mask: Tensor | None) -> Tensor:
        """Return scores [B, K]. The masked rows of x are zero, and whatever they score is discarded."""
        raise NotImplementedError

    def prepare(self, x: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """Check the shapes, and return x widened and with its masked rows zeroed, and the mask as [B, K]."""
        if x.ndim != 3 or x.shape[1] < 1 or x.shape[2] != self.features:
            name = type(self).__name__
            raise ValueError(f"{name} takes x of shape [B, K, {self.features}] with K ≥ 1, not {list(x.shape)}.")
        check_mask(mask, x.shape[:2])
        if mask is not None and mask.shape != x.shape[:2]:
            mask = mask.expand(x.shape[:2])
        return saturate(drop_rows(x.to(working_dtype(x)), mask)), mask

    def check_column(self, name: str, column: int) -> int:
        """Return `column` if it is a feature's index. Otherwise raise a `ValueError` that calls it `name`."""
        if not isinstance(column, int) or not -self.features <= column < self.features:
            raise ValueError(f"{name} must be the index of one of the {self.features} features, not {column!r}.")
        return column


def caller(module: nn.Module) -> tuple[Callable[[Tensor, Tensor], Any], bool]:
    """Return a function of (x, mask) that calls `module`, and whether that function passes the mask on.

    The mask is passed if `forward` has a parameter named `mask`, or requires a second argument.
    """
    parameters = inspect.signature(module.forward).parameters
    if "mask" in parameters and parameters["mask"].kind != inspect.Parameter.POSITIONAL_ONLY:
        return lambda x, mask: module(x, mask=mask), True
    second = list(parameters.values())[1:2]
    if any(each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD for each in second):
        return module, True
    return lambda x, mask: module(x), False
