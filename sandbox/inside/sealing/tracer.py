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

from resolvent.tape.recording import tensors_in
from sandbox.graph import FEATURES, FIRST_STORED, MASK, MAX_NODES, TORCH_NAMES, Argument, Complex, Named, Node, Ref
from sandbox.inside.faults import Fault, current_line
from sandbox.inside.interpreter import shapes_in
from sandbox.inside.sealing.state import State
from sandbox.inside.sealing.synthetic import INDEX_TYPES, call_with_valid_indices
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
# What to write in place of a forbidden operation, by a word in its name.
SUBSTITUTES = {
    "embedding_bag": "Use nn.Embedding, and then a sum or a mean.",
    "embedding_renorm": "Drop max_norm, and call .renorm() on the embedded rows.",
    "unique": "Its size follows the data, so compare the values pairwise instead.",
    "bincount": "Use one_hot(..., num_classes).sum() or scatter_add.",
    "as_strided": "Use view, unfold or indexing.",
}
ORDINARY = "Write it with ordinary torch functions on dense tensors."
COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


@dataclass
class Recording:
    """The nodes of one call, with the shapes and the source line of each.

    The number of stored tensors is not known until tracing ends, so results are numbered -1, -2, ... for now.
    """

    nodes: list[Node] = field(default_factory=list)
    shapes: list[NodeShapes] = field(default_factory=list)
    lines: list[str | None] = field(default_factory=list)
    custom_backward: str | None = None  # the first line that ran inside an autograd.Function
    reads: dict[int, str | None] = field(default_factory=dict)  # stored tensors whose values Python read, and where


def value_read(where: str | None) -> Fault:
    """The refusal for code that takes a tensor's value into Python."""
    return Fault(
        "seal",
        "reads_values",
        "This takes a tensor's value into Python (by if, while, .item(), float(), .tolist(), .numpy() or "
        "torch.tensor([...])), so the graph would be right for one input only. Use torch.where for a branch, a fixed "
        "number of steps for a loop, and torch.stack to join tensors.",
        where,
    )


class Tracer(TorchDispatchMode):
    """Records what `run` does with `features`, `mask` and the tensors of `state`. Raises `Fault` where it cannot."""

    def __init__(self, state: State, features: Tensor, mask: Tensor) -> None:
        super().__init__()
        self.state, self.recording = state, Recording()
        self._slots = {id(features): FEATURES, id(mask): MASK}
        self._alive: list[Tensor] = [features, mask]  # so that no id or storage is used twice
        self._results = 0
        self._sharers: dict[int, set[int]] = {}  # the ids of the results that lie in each storage
        # The slots of the inputs and stored tensors that each value depends on. Views share an entry, by storage.
        self._sources = {_storage(features): {FEATURES}, _storage(mask): {FEATURES}}
        self._given = set(self._sources)  # the storages of the inputs and stored tensors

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
            self._given.add(_storage(tensor))
        return self._slots[id(tensor)]

    def note_read(self, tensors: object) -> None:
        """Note that Python read these values. Raises `Fault` if they depend on the input, on training or on chance."""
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
                remedy = next((text for word, text in SUBSTITUTES.items() if word in name), "")
                reason = f"The operation {op.name()} is not allowed in a graph. {remedy or ORDINARY}"
                raise Fault("seal", "forbidden_operation", reason, current_line())
            with self:
                return op._op_dk(COMPOSITE, *args, **kwargs)
        if kwargs.get("generator") is not None and not shapes_in(args):
            return self._literal(op(*args, **kwargs))  # a generator of its own is taken to give fixed draws
        return self._record(op, args, kwargs)

    def _literal(self, tensor: Tensor) -> Tensor:
        stored = self.state.tensors[self.state.slot_of_literal(tensor) - FIRST_STORED]
        return self._record(torch.ops.aten.clone.default, (stored,), {})

    def _record(self, op: OpOverload, args: Any, kwargs: dict[str, Any]) -> Any:
        if len(self.recording.nodes) == MAX_NODES:
            reason = f"One call runs over {MAX_NODES:,} tensor operations. Replace Python loops with batched ones."
            raise Fault("budget", "too_many_operations", reason, current_line())
        # An autograd.Function switches both kinds of gradient off. Its forward is traced as ordinary code, and the
        # comparison with the module tells whether that gives what its own backward does.
        in_function = not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled()
        if in_function and op._schema.is_mutable and isinstance(args[0], Tensor):
            self._copy_before_writing(args[0])
        encoded = [self._encode(argument) for argument in args]
        encoded_kwargs = {name: self._encode(argument) for name, argument in kwargs.items()}
        inputs = list(tensors_in([args, list(kwargs.values())]))
        input_shapes, sources = shapes_in(inputs), self._sources_of(inputs)
        if family(op.__name__) in RANDOM:
            sources.add(FEATURES)

        indices = [tensor for tensor in inputs if tensor.dtype in INDEX_TYPES]
        if FEATURES in self._sources_of(indices):
            result = call_with_valid_indices(op, args, kwargs)
        else:
            result = op(*args, **kwargs)

        results = list(tensors_in(result))
        for tensor in results:
            self._results += 1
            self._slots[id(tensor)] = -self._results
            self._alive.append(tensor)
            self._sources.setdefault(_storage(tensor), set()).update(sources)
            self._sharers.setdefault(_storage(tensor), set()).add(id(tensor))
        line = current_line()
        if in_function:
            self.recording.custom_backward = self.recording.custom_backward or line
        no_grad = not torch.is_grad_enabled() and not in_function
        self.recording.nodes.append(Node(op.__name__, encoded, encoded_kwargs, len(results), no_grad))
        self.recording.shapes.append(NodeShapes(input_shapes, shapes_in(results)))
        self.recording.lines.append(line)
        return result

    def _copy_before_writing(self, tensor: Tensor) -> None:
        """Make the graph write to a copy of an intermediate result, as autograd may need its old value.

        That is only safe where no view, input or stored tensor would miss the write.
        """
        storage = _storage(tensor)
        if self._sharers.get(storage) == {id(tensor)} and storage not in self._given:
            self._slots[id(tensor)] = self.slot_of(self._record(torch.ops.aten.clone.default, (tensor,), {}))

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
    """Checks the torch calls that never reach the dispatcher, such as `tolist`."""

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
