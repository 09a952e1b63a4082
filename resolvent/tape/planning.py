"""Turn a recording into a tape: drop the calls that need no repeating, and give each result a buffer."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

import torch
from torch import Tensor
from torch._ops import OpOverload

from resolvent.tape.recording import Call, Recording, aten, storage, tensors_in

COPIES = (aten.clone.default, aten._to_copy.default)
UNINITIALISED = (aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty, aten.new_empty_strided)
FILLED = (aten.zeros_like, aten.ones_like, aten.full_like, aten.new_zeros, aten.new_ones, aten.new_full)


@dataclass(frozen=True)
class Tape:
    inputs: list[Tensor]
    kernels: list[Callable[[], object]]
    outputs: list[Tensor]

    def play(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        with torch._C._AutoDispatchBelowADInplaceOrView():
            for own, given in zip(self.inputs, inputs, strict=True):
                own.copy_(given)
            for kernel in self.kernels:
                kernel()
        return self.outputs


def plan(recording: Recording) -> Tape:
    with torch.no_grad():
        calls = _needed_calls(recording)
        _share_buffers(calls, recording.outputs)
    kernels = [_kernel(call) for call in calls if call.op.overloadpacket not in UNINITIALISED]
    return Tape(recording.inputs, kernels, recording.outputs)


def _needed_calls(recording: Recording) -> list[Call]:
    """Leave out the calls that give the same on every play, and those that only copy a tensor that never changes."""
    last_write = {storage(each): at for at, call in enumerate(recording.calls) for each in call.written}
    constant: set[int] = set()
    originals: dict[int, Tensor] = {}  # of the copies that are left out
    needed = []

    def read_originals(tensors: list[Tensor]) -> None:
        for tensor in tensors:
            if storage(tensor) in originals:
                _move(tensor, originals[storage(tensor)].untyped_storage())

    for at, call in enumerate(recording.calls):
        read_originals(call.arguments())
        results = set(map(storage, call.results))
        is_fixed = _is_fixed(call, constant)
        if results & last_write.keys():
            is_saved = is_fixed and len(results) == 1 and call.op.overloadpacket not in UNINITIALISED
            needed.append(_from_saved_value(call) if is_saved else call)
        elif is_fixed:
            constant |= results
        elif (original := _copied(call, constant)) is not None and last_write.get(storage(original), 0) <= at:
            originals[results.pop()] = original
        elif _zeroes_rows(call, constant):
            needed += _zero_rows_by_product(call)
        else:
            needed.append(call)
    read_originals(recording.outputs)
    return needed


def _is_fixed(call: Call, constant: set[int]) -> bool:
    if call.written or torch.Tag.nondeterministic_seeded in call.op.tags:
        return False
    reads_only_shapes = call.op.overloadpacket in (*UNINITIALISED, *FILLED)
    return reads_only_shapes or constant.issuperset(map(storage, call.arguments()))


def _from_saved_value(call: Call) -> Call:
    """A constant that later calls write over is copied back into place on each play."""
    return Call(aten.clone.default, [call.op(*call.args, **call.kwargs)], {}, call.results, [])


def _copied(call: Call, constant: set[int]) -> Tensor | None:
    """Return the argument of which the call's result is an exact copy, if there is one."""
    if call.op in COPIES:
        source = call.args[0]
    elif call.op is aten.where.self and storage(call.args[0]) in constant and call.args[0].all():
        source = call.args[1]  # as when a ranker masks the padding of a bed that has none
    else:
        return None
    return source if _layout(source) == _layout(call.results[0]) else None


def _zeroes_rows(call: Call, constant: set[int]) -> bool:
    if call.op is not aten.where.self:
        return False
    condition, kept, other = call.args
    plain = kept.dtype == other.dtype == torch.float32 and not kept.is_neg() and other.ndim == 0
    by_rows = condition.dtype == torch.bool and condition.shape[-1:] == (1,) and kept.shape == call.results[0].shape
    return plain and by_rows and storage(other) in constant and not other.view(torch.int32)


def _zero_rows_by_product(call: Call) -> list[Call]:
    """Multiply each number's bits by 1 or 0. That is exact even for NaN, and vectorised, which `where` is not."""
    condition, kept, _ = call.args
    factor = condition.int()
    return [
        Call(aten._to_copy.default, [condition], {}, [factor], []),
        Call(aten.mul.Tensor, [kept.view(torch.int32), factor.data], {}, [call.results[0].view(torch.int32)], []),
    ]


def _layout(tensor: Tensor) -> tuple[object, ...]:
    return tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.is_conj(), tensor.is_neg()


def _share_buffers(calls: list[Call], outputs: list[Tensor]) -> None:
    """Put each result in the buffer that was freed last, which is the likeliest to be in the processor's cache."""
    users: dict[int, list[Tensor]] = defaultdict(list)
    last_use = {}
    for at, call in enumerate(calls):
        for tensor in (*call.arguments(), *call.results):
            users[storage(tensor)].append(tensor)
            last_use[storage(tensor)] = at
    kept = set(map(storage, outputs))
    free: dict[int, list[torch.UntypedStorage]] = defaultdict(list)  # by size
    freed_after: dict[int, list[torch.UntypedStorage]] = defaultdict(list)
    made = [{storage(result): result.untyped_storage() for result in call.results} for call in calls]
    for at, buffers in enumerate(made):
        for place, buffer in buffers.items():
            if place in kept:
                continue
            if spare := free[buffer.nbytes()]:
                buffer = spare.pop()
                for tensor in users[place]:
                    _move(tensor, buffer)
            freed_after[last_use[place]].append(buffer)
        for buffer in freed_after[at]:
            free[buffer.nbytes()].append(buffer)


def _move(tensor: Tensor, buffer: torch.UntypedStorage) -> None:
    tensor.set_(buffer, tensor.storage_offset(), tensor.shape, tensor.stride())


def _kernel(call: Call) -> Callable[[], object]:
    """Return a function that repeats the call, and leaves its results in their buffers."""
    compute, results = partial(call.op._op, *call.args, **call.kwargs), call.results
    if not results:
        return compute
    if call.op in COPIES:
        return partial(results[0].copy_, call.args[0])
    op, names = _writing_overload(call.op)
    if op and len(names) == len(results) and not call.written:
        return partial(op._op, *call.args, **call.kwargs, **dict(zip(names, results, strict=True)))

    def compute_and_copy() -> None:
        for buffer, result in zip(results, tensors_in(compute()), strict=True):
            buffer.copy_(result)

    return compute_and_copy


@cache
def _writing_overload(op: OpOverload) -> tuple[OpOverload | None, list[str]]:
    """Find the overload that takes the same arguments and writes to given tensors, and the names of those."""
    wanted = [(argument.name, argument.type) for argument in op._schema.arguments]
    # Batch norm's is another kernel. A loss's resizes the given tensor to hold its terms, and may get their sum wrong.
    if op is aten.native_batch_norm.default or "reduction" in dict(wanted):
        return None, []
    for name in op.overloadpacket.overloads():
        other = getattr(op.overloadpacket, name)
        outs = [argument for argument in other._schema.arguments if argument.is_out]
        given = [(argument.name, argument.type) for argument in other._schema.arguments if not argument.is_out]
        # A generated overload computes and then copies, as we do, but fails on a result that is not needed.
        if outs and given == wanted and torch.Tag.generated not in other.tags:
            return other, [argument.name for argument in outs]
    return None, []
