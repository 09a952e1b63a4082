"""Record the kernels that one call of a function runs, those of its backward pass included."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload, OpOverloadPacket
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten

MAX_BYTES = 256 << 20  # of all the results together; beyond this the kernels take nearly all the time anyway
# These convert a Python number to a tensor on every call.
ARITHMETIC = {
    getattr(op, kind): op.Tensor for op in (aten.add, aten.sub, aten.mul, aten.div) for kind in ("Tensor", "Scalar")
}
# While it is being recorded, torch finds the vectors even if only the values are wanted, which rounds differently.
SPECTRAL = (aten._linalg_svd, aten._linalg_eigh, aten.linalg_eig)


class Unrepeatable(Exception):
    """The function may run other kernels, or on other shapes, when it is given other values."""


@dataclass(frozen=True, slots=True)
class Call:
    """One kernel that computes something. A view is not a call: its result just lies in its input's storage."""

    op: OpOverload
    args: list[Any]
    kwargs: dict[str, Any]
    results: list[Tensor]  # those in new storage
    written: list[Tensor]  # the arguments that it changes

    def arguments(self) -> list[Tensor]:
        return list(tensors_in([*self.args, *self.kwargs.values()]))


@dataclass(frozen=True)
class Recording:
    """Every tensor here is an alias that nothing else holds, so it can be pointed at another storage."""

    inputs: list[Tensor]
    calls: list[Call]
    outputs: list[Tensor]


def record(function: Callable[..., list[Tensor]], inputs: Sequence[Tensor], state: Sequence[Tensor]) -> Recording:
    """Call `function` on copies of `inputs`. Raises `Unrepeatable`, or whatever the function raises."""
    own = [tensor.clone() for tensor in inputs]
    with _Recorder([*own, *state]) as recorder:
        outputs = function(*own)
    return Recording(own, recorder.calls, _aliased(outputs))


def storage(tensor: Tensor) -> int:
    """Return a number that the tensors in one storage share."""
    return tensor.untyped_storage()._cdata


def tensors_in(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)


class _Recorder(TorchDispatchMode):
    def __init__(self, given: list[Tensor]) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self._given = set(map(storage, given))
        self._made: set[int] = set()
        self._bytes = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports its compiler, to keep it out of this hook

    def __torch_dispatch__(self, op: OpOverload, types: object, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if op is aten.select_backward.default:  # so that the zeros are made only once
            gradient, sizes, *place = args
            whole = self._run(aten.zeros.default, [sizes], {"dtype": gradient.dtype})
            self._run(aten.copy_.default, [whole.select(*place), gradient], {})
            return whole
        if op in ARITHMETIC and isinstance(args[1], int | float) and getattr(args[0], "dtype", None) == torch.float32:
            number = self._run(aten.scalar_tensor.default, [args[1]], {"dtype": torch.float32})
            if len(args) == 2:
                return self._run(ARITHMETIC[op], [args[0], number], kwargs or {})
        return self._run(op, args, kwargs or {})

    def _run(self, op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        tags, writes = _describe(op)
        if torch.Tag.data_dependent_output in tags or op.overloadpacket in SPECTRAL or _selects(op, args):
            raise Unrepeatable
        written = list(tensors_in([args[at] if at < len(args) else kwargs.get(name) for at, name in writes]))
        reshapes = torch.Tag.inplace_view in tags
        for place in map(storage, written):
            if place not in self._made and (reshapes or place not in self._given):
                raise Unrepeatable  # nothing would put that tensor back as it was

        shapes = [tensor.shape for tensor in written]
        returned = op._op(*args, **kwargs)
        if not reshapes and shapes != [tensor.shape for tensor in written]:
            raise Unrepeatable  # it resized an `out` argument
        results = list(tensors_in(returned))
        read = set(map(storage, tensors_in([*args, *kwargs.values()])))
        new = [result for result in results if storage(result) not in read]
        if reshapes or (results and not new and not written):
            return returned
        self._made.update(map(storage, new))
        self._bytes += sum(result.untyped_storage().nbytes() for result in new)
        if self._bytes > MAX_BYTES or 0 < len(new) < len(results):
            raise Unrepeatable
        named = {name: _aliased(value) for name, value in kwargs.items()}
        self.calls.append(Call(op, _aliased(args), named, _aliased(new), _aliased(written)))
        return returned


@cache
def _describe(op: OpOverload) -> tuple[frozenset[torch.Tag], list[tuple[int, str]]]:
    """Return its tags, and the place and name of each argument that it may write to.

    `_SchemaInfo` also knows of the writes that a schema leaves out, such as batch norm's to its running mean.
    """
    info, arguments = torch._C._SchemaInfo(op._schema), enumerate(op._schema.arguments)
    return frozenset(op.tags), [(at, argument.name) for at, argument in arguments if info.is_mutable(argument.name)]


def _selects(op: OpOverload, args: Sequence[Any]) -> bool:
    """Whether the size of its result follows its values. Indexing by whole numbers gives a fixed size."""
    if op.overloadpacket is aten.index:
        return any(each.dtype in (torch.bool, torch.uint8) for each in tensors_in(args[1]))
    return _has_dynamic_shape(op.overloadpacket)


@cache
def _has_dynamic_shape(packet: OpOverloadPacket) -> bool:
    """Ask all the overloads, since those with an `out` argument may lack the tag."""
    return any(torch.Tag.dynamic_output_shape in getattr(packet, name).tags for name in packet.overloads())


def _aliased(value: Any) -> Any:
    """Return `value` with each tensor as it is shaped now, whatever is later done to the original's shape."""
    if isinstance(value, list | tuple):
        return [_aliased(item) for item in value]
    return value.data if isinstance(value, Tensor) else value
