"""The random episodes that a module is sealed on. They follow from the bed's shape alone, and never from its data."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from sandbox.inside.faults import Fault, current_line
from sandbox.inside.interpreter import Call
from sandbox.messages import Seal

Batch = tuple[Tensor, Tensor]  # features [B, K, F] and mask [B, K]
Draw = Callable[[], Batch]
Spread = Callable[[Tensor], Tensor]  # turns normal noise into features

INDEX_TYPES = (torch.int64, torch.int32)


def mixed_signs(noise: Tensor) -> Tensor:
    noise[::2] = noise[::2].sigmoid()
    return noise


# In order of preference. Numbers in (0, 1) suit a distance, a chance, and a category that counts from 0.
# Numbers in (1, 2) suit a category that counts from 1.
SPREADS: tuple[Spread, ...] = (mixed_signs, torch.sigmoid, lambda noise: 1 + noise.sigmoid())


def random_batch(request: Seal, generator: torch.Generator, spread: Spread) -> Batch:
    """A training batch's worth of episodes, with some padding if the bed has any."""
    shape = (request.batch, request.spec["K"], request.spec["F"])
    features = spread(torch.randn(shape, generator=generator, dtype=torch.float32))
    mask = torch.rand(shape[:2], generator=generator) < (0.7 if request.padded else 2)
    mask[:, 0] = True
    return features, mask


def call_with_valid_indices(call: Call, args: Any, kwargs: dict[str, Any]) -> Any:
    """Make the call. If it fails, make it again with every index set to 0, and raise the first error if that fails.

    A random number is no valid category, and only the bed's data could say which are. The graph keeps the original
    indices, so one that is out of range on real episodes still fails there.
    """
    try:
        return call(*args, **kwargs)
    except (IndexError, RuntimeError):
        args, kwargs = tree_map_only(
            Tensor, lambda each: torch.zeros_like(each) if each.dtype in INDEX_TYPES else each, (args, kwargs)
        )
        with suppress(IndexError, RuntimeError):
            return call(*args, **kwargs)
        raise


class ValidIndices(TorchFunctionMode):
    """Runs each of a module's torch calls through `call_with_valid_indices`."""

    def __torch_function__(self, function: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is torch.nn.functional.one_hot and kwargs.get("num_classes", (*args, -1, -1)[1]) == -1:
            reason = "Without num_classes, the width of one_hot follows the data. Give num_classes."
            raise Fault("seal", "unsealable", reason, current_line())
        return call_with_valid_indices(function, args, kwargs)
