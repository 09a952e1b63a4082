"""Check a graph that left a sandbox, and count what it holds, without running it."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, prod

import msgspec
import safetensors

from resolvent.errors import BadGraph
from sandbox.graph import (
    DTYPES,
    FIRST_STORED,
    NOT_FINITE,
    TORCH_NAMES,
    Complex,
    Graph,
    Named,
    Node,
    Ref,
    Trace,
    decode_graph,
)
from sandbox.messages import Budget, NodeShapes
from sandbox.operations import COSTS, family

LONGEST_SHAPE = 8  # a longer list of numbers is a table


@dataclass(frozen=True)
class Tally:
    """What a graph holds, and what one episode costs. `trainable` is the parameters that are not frozen."""

    parameters: int
    constants: int
    flops: int
    operations: int
    trainable: int

    def overrun(self, budget: Budget) -> tuple[str, str] | None:
        """Return a code and a reason if the graph is over the budget, and otherwise None."""
        if self.parameters + self.constants > budget.numbers:
            return "too_many_numbers", (
                f"It holds {self.parameters:,} parameters and {self.constants:,} constants, and the limit for both "
                f"together is {budget.numbers:,}. Buffers and numbers in the source count too. Make it smaller."
            )
        if self.flops > budget.flops:
            return "too_many_flops", (
                f"One episode takes up to {self.flops:,} FLOPs, and the limit is {budget.flops:,}. "
                "Use fewer iterations, samples or layers."
            )
        if self.operations > budget.operations:
            return "too_many_operations", (
                f"One call runs {self.operations:,} tensor operations, and the limit is {budget.operations:,}. "
                "Replace Python loops with batched operations."
            )
        return None


def read_graph(content: bytes) -> Graph:
    """Decode a graph. Raises `BadGraph` unless it is well formed and holds only allowed operations."""
    try:
        graph = decode_graph(content)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadGraph(f"it is not in the graph format ({error!s:.200})") from None
    for stored in graph.stored:
        if stored.dtype not in DTYPES or (stored.role == "parameter" and "float" not in stored.dtype):
            raise BadGraph(f"a {stored.role} has the type {stored.dtype}")
    _check_trace(graph.train, graph)
    _check_trace(graph.eval, graph)
    return graph


def check_tensors(graph: Graph, content: bytes) -> None:
    """Raise `BadGraph` unless the safetensors hold exactly the tensors that the graph declares."""
    try:
        found = {name: (tensor["dtype"], tensor["shape"]) for name, tensor in safetensors.deserialize(content)}
    except safetensors.SafetensorError as error:
        raise BadGraph(f"its tensors are not safetensors ({error!s:.200})") from None
    if found != {str(place): (DTYPES[stored.dtype], stored.shape) for place, stored in enumerate(graph.stored)}:
        raise BadGraph("its tensors are not the ones that it declares")


def tally(graph: Graph, shapes: Sequence[Sequence[NodeShapes]], batch: int) -> Tally:
    """Count a graph, by its costlier trace. `shapes` are those of the train and eval traces on `batch` episodes."""
    traces = (graph.train, graph.eval)
    sizes = {"parameter": 0, "frozen": 0, "buffer": 0}
    for stored in graph.stored:
        sizes[stored.role] += prod(stored.shape) * (2 if "complex" in stored.dtype else 1)
    flops = max(
        sum(node_flops(node, seen) for node, seen in zip(trace.nodes, trace_shapes, strict=True))
        for trace, trace_shapes in zip(traces, shapes, strict=True)
    )
    return Tally(
        parameters=sizes["parameter"] + sizes["frozen"],
        constants=sizes["buffer"] + _numbers_in_arguments([*graph.train.nodes, *graph.eval.nodes]),
        flops=ceil(flops / batch),
        operations=max(len(trace.nodes) for trace in traces),
        trainable=sizes["parameter"],
    )


def node_flops(node: Node, shapes: NodeShapes) -> int:
    return COSTS[family(node.op)](shapes.inputs, shapes.outputs)


def _numbers_in_arguments(nodes: list[Node]) -> int:
    """Count the numbers written into the nodes: each different one once, and each different long list in full."""
    numbers: set[float] = set()
    tables: set[tuple[float, ...]] = set()
    for node in nodes:
        for argument in (*node.args, *node.kwargs.values()):
            scalars = argument if isinstance(argument, list) else [argument]
            found = [scalar for scalar in scalars if isinstance(scalar, int | float)]
            found += [part for scalar in scalars if isinstance(scalar, Complex) for part in (scalar.real, scalar.imag)]
            # A table can also be spelt by which values are joined. Ordinary code joins them in the order it made them.
            slots = [scalar.slot for scalar in scalars if isinstance(scalar, Ref)]
            if len(slots) > LONGEST_SHAPE and slots != sorted(slots):
                tables.add(tuple(slots))
            if len(found) > LONGEST_SHAPE:
                tables.add(tuple(found))
            else:
                numbers.update(found)
    return len(numbers) + sum(map(len, tables))


def _check_trace(trace: Trace, graph: Graph) -> None:
    filled = FIRST_STORED + len(graph.stored)
    for node in trace.nodes:
        if family(node.op) not in COSTS:
            raise BadGraph(f"the operation {node.op} is not allowed")
        if any(slot >= filled for slot in node.inputs()):
            raise BadGraph(f"{node.op} reads a value that does not exist yet")
        for scalar in node.scalars():
            if isinstance(scalar, Named) and scalar.name not in (*NOT_FINITE, *TORCH_NAMES, "cpu"):
                raise BadGraph(f"{node.op} has the unknown argument {scalar.name}")
        filled += node.outputs
    if filled > 20 * len(trace.nodes) + 100_000:
        raise BadGraph("its operations have too many results")
    if max(trace.scores, trace.penalty or 0, *(source for _, source in trace.updates)) >= filled:
        raise BadGraph("it returns a value that does not exist")
    buffers = {slot for slot, stored in enumerate(graph.stored, FIRST_STORED) if stored.role == "buffer"}
    if not buffers.issuperset(target for target, _ in trace.updates):
        raise BadGraph("it replaces something that is not a buffer")
