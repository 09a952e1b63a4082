"""How large a model is, and the width at which it fits a budget."""

from bisect import bisect_right
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from sandbox.inside.interpreter import shapes_in
from sandbox.operations import COSTS, family

WIDTHS = range(4, 1024, 4)  # four heads must divide a width


def parameters(model: nn.Module) -> int:
    return sum(each.numel() for each in model.parameters())


def flops(work: Callable[[], object]) -> int:
    """At the grader's price for each operation. Torch's own counter leaves out solves."""
    with torch.inference_mode(), _Meter() as meter:
        work()
    return meter.total


def widest(head: partial, most: int, size: Callable[[nn.Module], int] = parameters) -> partial:
    """`head` at the greatest width whose `size` is at most `most`."""
    fitting = bisect_right(WIDTHS, most, key=lambda width: size(head(width=width)))
    if not fitting:
        raise ValueError(f"{head.func.__name__} is larger than {most:,} at any width.")
    return partial(head, width=WIDTHS[fitting - 1])


class _Meter(TorchDispatchMode):
    total = 0

    def __torch_dispatch__(self, op: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        name = family(op.__name__)
        if name not in COSTS and op.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd):
            with self:
                return op.decompose(*args, **(kwargs or {}))
        result = op(*args, **(kwargs or {}))
        if name in COSTS:
            self.total += COSTS[name](shapes_in(args), shapes_in(result))
        return result
