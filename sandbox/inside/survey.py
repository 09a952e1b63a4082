"""Find the shapes that each node of a graph works on, at their largest."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from sandbox.audit import node_flops
from sandbox.graph import Node
from sandbox.inside.interpreter import Call, Watch, shapes_in
from sandbox.messages import NodeShapes
from sandbox.operations import SELECTING, family


def worst_case_shapes(run: Callable[[Watch], Tensor]) -> tuple[Tensor, list[NodeShapes]]:
    """Return the scores of one run, and each node's shapes when every Boolean index selects everything."""
    shapes: list[NodeShapes] = []
    results: list[Any] = []
    selects = False

    def note(place: int, node: Node, call: Call, args: list[Any], kwargs: dict[str, Any]) -> Any:
        nonlocal selects
        inputs = shapes_in([args, list(kwargs.values())])
        result = call(*args, **kwargs)
        shapes.append(NodeShapes(inputs, shapes_in(result)))
        selects = selects or family(node.op) in SELECTING
        results.append(tree_map_only(Tensor, lambda tensor: tensor.detach().clone(), result) if selects else None)
        return result

    def select_all(place: int, node: Node, call: Call, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if family(node.op) == "nonzero":
            args = [torch.ones_like(args[0]), *args[1:]]
        elif family(node.op) in SELECTING:
            args = [args[0], tree_map_only(Tensor, _all_true, args[1]), *args[2:]]
        inputs = shapes_in([args, list(kwargs.values())])
        try:
            result = call(*args, **kwargs)
        except (RuntimeError, IndexError):  # this node fits only the usual size, as after x[~eye]
            return results[place]
        seen = NodeShapes(inputs, shapes_in(result))
        shapes[place] = max(shapes[place], seen, key=lambda each: (each.size, node_flops(node, each)))
        return result

    scores = run(note)
    if selects:
        with torch.no_grad():
            run(select_all)
    return scores, shapes


def _all_true(index: Tensor) -> Tensor:
    return torch.ones_like(index) if index.dtype in (torch.bool, torch.uint8) else index
