"""Run a sealed graph, node by node."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from resolvent.tape.recording import tensors_in
from sandbox.graph import FIRST_STORED, NOT_FINITE, Argument, Complex, Graph, Named, Node, Ref, Trace
from sandbox.inside.small_sets import Call, for_small_sets
from sandbox.operations import UNINITIALISED, family

# A watch is called in place of each node, to observe or alter it: (place, node, call, args, kwargs) -> result.
Watch = Callable[[int, Node, Call, list[Any], dict[str, Any]], Any]


@dataclass(frozen=True, slots=True)
class _Step:
    node: Node
    call: Call
    args: list[Any]
    kwargs: dict[str, Any]
    refs: list[tuple[int, int]]  # (place among the args, slot) of each tensor that is a positional argument
    has_other_refs: bool
    size: float
    spent: list[int]  # slots that nothing later reads


class Program:
    """One trace of a graph, ready to run. `sizes` gives the most elements that each node may return.

    It rounds exactly as the module does, unless it is `fast`.
    """

    def __init__(self, graph: Graph, trace: Trace, sizes: Sequence[int] | None = None, fast: bool = False) -> None:
        self.trace = trace
        last_use = {slot: place for place, node in enumerate(trace.nodes) for slot in node.inputs()}
        kept = {trace.scores, trace.penalty, *(source for _, source in trace.updates)}
        self._shapes = [torch.Size(stored.shape) for stored in graph.stored]
        self._steps = [
            _Step(
                node,
                for_small_sets(node.op, _operator(node)) if fast else _operator(node),
                [_decode(argument) for argument in node.args],
                {name: _decode(argument) for name, argument in node.kwargs.items()},
                refs := [(at, argument.slot) for at, argument in enumerate(node.args) if isinstance(argument, Ref)],
                len(node.inputs()) > len(refs),
                torch.inf if sizes is None else sizes[place],
                [slot for slot in node.inputs() if last_use[slot] == place and slot not in kept],
            )
            for place, node in enumerate(trace.nodes)
        ]

    def __call__(
        self, stored: list[Tensor], features: Tensor, mask: Tensor | None, watch: Watch | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Return the scores and the penalty. Buffers in `stored` change as they would in the module."""
        real = torch.ones(features.shape[:2], dtype=torch.bool) if mask is None else mask.clone()
        slots: list[Any] = [features.clone(), real, *stored]
        grad_enabled = torch.is_grad_enabled()
        for place, step in enumerate(self._steps):
            args, kwargs = step.args.copy(), step.kwargs
            for at, slot in step.refs:
                args[at] = slots[slot]
            if step.has_other_refs:
                args = [_resolve(argument, slots) for argument in args]
                kwargs = {name: _resolve(argument, slots) for name, argument in kwargs.items()}
            call = torch.no_grad()(step.call) if grad_enabled and step.node.no_grad else step.call
            result = call(*args, **kwargs) if watch is None else watch(place, step.node, call, args, kwargs)
            results = (result,) if type(result) is Tensor else list(tensors_in(result))
            if len(results) != step.node.outputs or (results and results[0].numel() > step.size):
                raise ValueError(f"{step.node.op} gave more or larger results than it was counted for")
            slots += results
            for slot in step.spent:
                slots[slot] = None
        for target, source in self.trace.updates:
            stored[target - FIRST_STORED] = slots[source].detach()
        if [tensor.shape for tensor in stored] != self._shapes:
            raise ValueError("a stored tensor changed its shape")
        return slots[self.trace.scores], None if self.trace.penalty is None else slots[self.trace.penalty]


def load_stored(graph: Graph, content: bytes) -> list[Tensor]:
    """Read the graph's tensors from safetensors, in the order of `graph.stored`."""
    tensors = safetensors.torch.load(content)
    return [
        tensors[str(place)].clone().requires_grad_(stored.role == "parameter")
        for place, stored in enumerate(graph.stored)
    ]


def save_tensors(tensors: dict[str, Tensor]) -> bytes:
    plain = {name: each.detach().clone(memory_format=torch.contiguous_format) for name, each in tensors.items()}
    return safetensors.torch.save(plain)


def save_stored(stored: list[Tensor]) -> bytes:
    return save_tensors({str(place): tensor for place, tensor in enumerate(stored)})


def shapes_in(value: object) -> list[list[int]]:
    return [list(tensor.shape) for tensor in tensors_in(value)]


def _operator(node: Node) -> Call:
    op = node.op
    name, _, overload = op.partition(".")
    operator = getattr(getattr(torch.ops.aten, name), overload)
    # The same names also cover TorchScript's built-ins on lists and strings.
    if not torch._C._dispatch_has_kernel(operator.name()):
        raise ValueError(f"{op} is not a tensor operation")
    # Costs are read from the arguments in their order, which naming them could shuffle.
    if node.kwargs.keys() - {argument.name for argument in operator._schema.arguments if argument.kwarg_only}:
        raise ValueError(f"{op} is given a positional argument by name")
    if family(op) in UNINITIALISED:
        return lambda *args, **kwargs: operator(*args, **kwargs).zero_()
    return operator._op


def _decode(argument: Argument) -> Any:
    match argument:
        case list():
            return [_decode(item) for item in argument]
        case Complex(real, imag):
            return complex(real, imag)
        case Named("cpu"):
            return torch.device("cpu")
        case Named(name):
            return float(name) if name in NOT_FINITE else getattr(torch, name)
    return argument


def _resolve(argument: Any, slots: list[Any]) -> Any:
    if isinstance(argument, list):
        return [_resolve(item, slots) for item in argument]
    return slots[argument.slot] if isinstance(argument, Ref) else argument
