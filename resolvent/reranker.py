"""What a planner calls to have its candidates reranked, and the file in which a learned reranker is saved."""

import json
import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from resolvent.errors import UsageError
from resolvent.value import Value

FORMAT_KEY, FORMAT_VERSION = "daedalus.reranker", 1

Array = TypeVar("Array", np.ndarray, Tensor)


class Reranker:
    """The two calls that a planner makes: `observe` with each real state, and `costs` with each set of candidates.

    This base class changes nothing, so it stands for the plain planner.
    """

    def observe(self, state: Any, cost_so_far: Any = 0.0) -> None:
        """Report the real `state` [D], and the part of the episode's cost that has been paid.

        `trial` and `improve` record these. A saved reranker ignores them.
        """

    def costs(
        self, predicted: Any, base_costs: Array, features: Any = None, realised: Callable[[], Any] | None = None
    ) -> Array:
        """Return the costs [K] by which the planner should rank its candidates. Lower is better.

        Args:
            predicted: Where each candidate is predicted to end, [K, D], in the columns of the observed states.
            base_costs: The planner's own costs [K]. The result has their type, device and floating-point dtype.
            features: Anything else that is known of each candidate, [K, F].
            realised: A function that simulates the candidates and returns their true end states [K, D].

        Arrays are NumPy or torch, and all may have the same leading batch axes.

        Raises:
            UsageError: If the shapes do not fit each other or the reranker.
        """
        return base_costs

    def save(self, path: str | PathLike[str]) -> None:
        """Write one safetensors file, which `load` reads. Raises `OSError` if it cannot be written."""
        Path(path).write_bytes(self.to_bytes())

    def to_bytes(self) -> bytes:
        """Return the content of the file that `save` writes."""
        if type(self) is not Reranker:
            raise UsageError(f"A {type(self).__name__} is code, so it cannot be saved as a reranker.")
        return encode({}, kind="plain")


class ValueReranker(Reranker):
    """Adds `weight` times a learned cost still to come, at each candidate's predicted end, to the planner's costs.

    A candidate whose predicted end or base cost is not finite, such as a rollout that diverged, costs +∞.
    `feature_names` names the columns of a state.
    """

    def __init__(self, value: Value, weight: float, feature_names: Sequence[str] | None = None) -> None:
        columns = len(value.centre)
        self.value, self.weight = value, weight
        self.feature_names = [f"state_{i}" for i in range(columns)] if feature_names is None else list(feature_names)
        if len(self.feature_names) != columns or not math.isfinite(weight):
            raise UsageError(f"A reranker needs a finite weight, and a name for each of its {columns} columns.")
        self._on_device = {value.centre.device: value}

    def costs(
        self, predicted: Any, base_costs: Array, features: Any = None, realised: Callable[[], Any] | None = None
    ) -> Array:
        states, columns = as_tensor(predicted), len(self.feature_names)
        if states.shape != (*np.shape(base_costs), columns):
            raise UsageError(
                f"This reranker takes predicted states [K, {columns}] and base costs [K], "
                f"not {list(states.shape)} and {list(np.shape(base_costs))}."
            )
        device = states.device
        if device not in self._on_device:
            self._on_device[device] = self.value.to(device)
        is_autocast = torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)
        with torch.autocast(device.type, enabled=False) if is_autocast else nullcontext():
            added = self._on_device[device](states.reshape(-1, columns)).view(states.shape[:-1])
        base = as_tensor(base_costs)
        total = base.add(added.to(base.device), alpha=self.weight).nan_to_num_(math.inf, math.inf, -math.inf)
        return like(total, base_costs)

    def to_bytes(self) -> bytes:
        return encode(self.value.tensors(), kind="value", weight=self.weight, feature_names=self.feature_names)


def load(path: str | PathLike[str]) -> Reranker:
    """Read a reranker that `Reranker.save` wrote. Nothing is unpickled, and no code is run.

    Raises:
        UsageError: If the file cannot be read, is not a saved reranker, or has a newer format.
    """
    from safetensors import SafetensorError, safe_open  # here, so that the heads need only torch

    try:
        with safe_open(path, "pt") as file:
            header = (file.metadata() or {}).get(FORMAT_KEY)
            if header is None:
                raise ValueError("it holds other tensors. A submission's weights need the submission's code")
            fields = json.loads(header)
            if fields["version"] != FORMAT_VERSION:
                raise ValueError(f"its format is {fields['version']!r:.20}, not {FORMAT_VERSION}. Upgrade daedalus")
            if fields["kind"] == "plain":
                return Reranker()
            if fields["kind"] not in ("value", "fitted"):
                raise ValueError(f"its kind, {fields['kind']!r:.40}, is unknown. Upgrade daedalus")
            # Copied, since the file is mapped into memory and may be overwritten.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if fields["kind"] == "fitted":
            from resolvent.fitted import FittedReranker  # here, since that module builds on this one

            return FittedReranker.from_file(fields, tensors)
        return ValueReranker(Value.from_tensors(tensors), float(fields["weight"]), fields["feature_names"])
    except (OSError, SafetensorError, LookupError, TypeError, ValueError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise UsageError(f"{str(path)!r} cannot be loaded as a reranker: {cause}.") from None


def as_tensor(array: Any) -> Tensor:
    """Return `array` as a tensor that keeps no gradient. Memory is shared where torch allows it."""
    if isinstance(array, Tensor):
        return array.detach() if array.requires_grad else array
    array = np.asarray(array)
    return torch.from_numpy(array if array.flags.writeable and min(array.strides, default=0) >= 0 else array.copy())


def like(costs: Tensor, base_costs: Array) -> Array:
    """Return `costs` with the type and device of `base_costs`, and their dtype if that is floating point."""
    if isinstance(base_costs, Tensor):
        return costs.to(base_costs.device, base_costs.dtype if base_costs.is_floating_point() else costs.dtype)
    dtype = np.asarray(base_costs).dtype
    return costs.cpu().numpy().astype(dtype, copy=False) if dtype.kind == "f" else costs.cpu().numpy()


def encode(tensors: dict[str, Tensor], **fields: Any) -> bytes:
    from safetensors.torch import save

    header = json.dumps({"version": FORMAT_VERSION, **fields})
    return save({name: tensor.contiguous() for name, tensor in tensors.items()}, {FORMAT_KEY: header})
