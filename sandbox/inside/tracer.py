"""Record the tensor operations of one call of a module.

It runs on real tensors under torch's dispatch hook, below autograd, where `linear` or `solve` is still one
operation. `torch.export` records the same, but takes fifty times as long and needs the compiler imported.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from sandbox.graph import FEATURES, FIRST_STORED, MASK, MAX_NODES, TORCH_NAMES, Argument, Complex, Named, Node, Ref
from sandbox.inside.faults import Fault, current_line
from sandbox.inside.interpreter import shapes_in, tensors_in
from sandbox.inside.state import State
from sandbox.messages import NodeShapes
from sandbox.operations import COSTS, RANDOM, family

VALUE_READS = {"item", "_local_scalar_dense", "is_nonzero", "equal", "allclose"}
PYTHON_VALUE_READS = {"tolist", "numpy", "__array__", "__dlpack__", "data_ptr", "apply_", "map_", "map2_"}
CHECKS = {"_assert_async", "_assert_scalar", "_assert_tensor_metadata", "_linalg_check_errors"}
UNSEALABLE = {
    torch.autograd.grad: "takes a gradient inside forward. Write the derivative out, or use a finite difference",
    Tensor.backward: "runs backward inside forward. The grader does the training; return (scores, penalty) instead",
    Tensor.register_hook: "adds a backward hook, which a graph cannot keep. Remove it",
    Tensor.data.__set__: "assigns to .data, which a graph cannot see. Use copy_() under torch.no_grad()",  # type: ignore[attr-defined]
}
COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


@dataclass
class Recording:
    """Here a stored tensor's slot is final, and a node's results count down from -1 until `State` is complete."""

    nodes: list[Node] = field(default_factory=list)
    shapes: list[NodeShapes] = field(default_factory=list)
    lines: list[str | None] = field(default_factory=list)
    custom_backward: str | None = None  # the first line that ran inside an autograd.Function
    reads: dict[int, str | None] = field(default_factory=dict)  # stored tensors whose values Python read, and where


def value_read(where: str | None) -> Fault:
    return Fault(
        "seal",
        "reads_values",
        "This takes a tensor's value into Python (by if, while, .item(), float(), .tolist(), .numpy() or "
        "torch.tensor([...])), so the graph would be right for one input only. Use torch.where for a branch, a fixed "
        "number of steps for a loop, and torch.stack to join tensors.",
        where,
    )


class Tracer(TorchDispatchMode):
    def __init__(self, state: State, features: Tensor, mask: Tensor) -> None:
        super().__init__()
        self.state, self.recording = state, Recording()
        self._slots = {id(features): FEATURES, id(mask): MASK}
        self._alive: list[Tensor] = [features, mask]  # so that no id or storage is used twice
        self._results = 0
        # By storage, so that views share it: the slots of the inputs and stored tensors that a value depends on.
        self._sources = {_storage(features): {FEATURES}, _storage(mask): {FEATURES}}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports its compiler, to keep it out of this hook

    def run(self, call: Callable[[], Any]) -> Any:
        with torch._C._AutoDispatchBelowADInplaceOrView(), _PythonWatch(self), self:
            return call()

    def slot_of(self, tensor: Tensor) -> int:
        if id(tensor) not in self._slots:
            slot = self._slots[id(tensor)] = self.state.slot_of(tensor)
            self._sources.setdefault(_storage(tensor), set()).add(FEATURES if tensor.requires_grad else slot)
        return self._slots[id(tensor)]

    def note_read(self, tensors: object) -> None:
        """Python may read constants, but nothing that follows the input, the training or chance."""
        sources = self._sources_of(tensors)
        if FEATURES in sources:
            raise value_read(current_line())
        self.recording.reads.update(dict.fromkeys(sources, current_line()))

    def __torch_dispatch__(self, op: OpOverload, types: object, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = family(op.__name__)
        if name in VALUE_READS:
            self.note_read(args)
            return op(*args, **kwargs)
        if name == "lift_fresh":
            return self._literal(args[0])
        if name in CHECKS or (op._schema.returns and "Tensor" not in str(op._schema.returns[0].type)):
            return op(*args, **kwargs)  # a question about types or shapes
        if name not in COSTS or op.namespace != "aten":
            if not op.has_kernel_for_dispatch_key(COMPOSITE):
                reason = f"The operation {op.name()} is not allowed in a graph. Write it with ordinary torch functions."
                raise Fault("seal", "forbidden_operation", reason, current_line())
            with self:
                return op._op_dk(COMPOSITE, *args, **kwargs)
        if kwargs.get("generator") is not None and not shapes_in(args):
            return self._literal(op(*args, **kwargs))  # fixed draws, if the comparison with the module bears it out
        return self._record(op, args, kwargs)

    def _literal(self, tensor: Tensor) -> Tensor:
        stored = self.state.tensors[self.state.slot_of_literal(tensor) - FIRST_STORED]
        return self._record(torch.ops.aten.clone.default, (stored,), {})

    def _record(self, op: OpOverload, args: Any, kwargs: dict[str, Any]) -> Any:
        if len(self.recording.nodes) == MAX_NODES:
            reason = f"One call runs over {MAX_NODES:,} tensor operations. Replace Python loops with batched ones."
            raise Fault("budget", "too_many_operations", reason, current_line())
        encoded = [self._encode(argument) for argument in args]
        encoded_kwargs = {name: self._encode(argument) for name, argument in kwargs.items()}
        inputs = [args, list(kwargs.values())]
        input_shapes, sources = shapes_in(inputs), self._sources_of(inputs)
        if family(op.__name__) in RANDOM:
            sources.add(FEATURES)

        result = op(*args, **kwargs)

        results = list(tensors_in(result))
        for tensor in results:
            self._results += 1
            self._slots[id(tensor)] = -self._results
            self._alive.append(tensor)
            self._sources.setdefault(_storage(tensor), set()).update(sources)
        line = current_line()
        # An autograd.Function switches both kinds of gradient off. Its forward is traced as ordinary code, and the
        # comparison with the module tells whether that gives what its own backward does.
        in_function = not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled()
        if in_function:
            self.recording.custom_backward = self.recording.custom_backward or line
        no_grad = not torch.is_grad_enabled() and not in_function
        self.recording.nodes.append(Node(op.__name__, encoded, encoded_kwargs, len(results), no_grad))
        self.recording.shapes.append(NodeShapes(input_shapes, shapes_in(results)))
        self.recording.lines.append(line)
        return result

    def _sources_of(self, value: object) -> set[int]:
        sources: set[int] = set()
        for tensor in tensors_in(value):
            self.slot_of(tensor)
            sources |= self._sources[_storage(tensor)]
        return sources

    def _encode(self, value: Any) -> Argument:
        match value:
            case Tensor():
                return Ref(self.slot_of(value))
            case list() | tuple():
                return [self._encode(item) for item in value]  # type: ignore[misc]
            case float() if not math.isfinite(value):
                return Named(str(value))
            case None | bool() | int() | float() | str():
                return value
            case complex():
                return Complex(value.real, value.imag)
        if (name := str(value).removeprefix("torch.")) in (*TORCH_NAMES, "cpu"):
            return Named(name)
        reason = f"A graph cannot hold the argument {value!r:.80}. Use the CPU, and torch's default generator."
        raise Fault("seal", "forbidden_operation", reason, current_line())


class _PythonWatch(TorchFunctionMode):
    """Sees the calls that never reach the dispatcher."""

    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer

    def __torch_function__(self, function: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        if function in UNSEALABLE:
            raise Fault("seal", "unsealable", f"This {UNSEALABLE[function]}.", current_line())
        name = getattr(function, "__name__", "")
        if name in ("__repr__", "__format__"):  # printing is harmless, and should leave no nodes
            with _disable_current_modes():
                return function(*args, **(kwargs or {}))
        copies_numbers = (
            name in ("tensor", "as_tensor", "asarray", "new_tensor") and args and type(args[-1]) in (list, tuple)
        )
        if name in PYTHON_VALUE_READS or copies_numbers:
            with _disable_current_modes():
                self.tracer.note_read(args[-1] if copies_numbers else args)
        return function(*args, **(kwargs or {}))


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage()._cdata
