"""Trace a module, in train and in eval mode, into a graph."""

import inspect
from dataclasses import dataclass
from typing import Any

import msgspec
import torch
from torch import Tensor, nn

from resolvent.ranker import caller
from sandbox.graph import FIRST_STORED, Graph, Ref, Trace
from sandbox.inside.faults import ROOT, Fault, place
from sandbox.inside.sealing.state import State
from sandbox.inside.sealing.synthetic import ValidIndices
from sandbox.inside.sealing.tracer import Recording, Tracer, value_read


class Ranker:
    """A submission's module, called as the contract says. Raises `Fault` if what it takes or returns breaks that."""

    def __init__(self, module: nn.Module, padded: bool) -> None:
        self.module = module
        code = getattr(inspect.unwrap(module.forward), "__code__", None)
        own = code is not None and code.co_filename.startswith(ROOT)
        self.where = place(code.co_filename, code.co_firstlineno) if code and own else None
        self._call, takes_mask = caller(module)
        if padded and not takes_mask:
            raise Fault("seal", "no_mask", "This bed pads its sets, so forward must take `mask`.", self.where)

        given = inspect.signature(module.forward).parameters.get("mask")
        self.may_omit_mask = not padded and given is not None and given.default is not given.empty

    def run(self, features: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """Call the module outside a trace, on copies of random episodes, whose categories may be out of range."""
        features, mask = features.clone(), None if mask is None else mask.clone()
        with ValidIndices():
            return self(features, mask)

    def __call__(self, features: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor | None]:
        expected = tuple(features.shape[:2])
        output = self.module(features) if mask is None else self._call(features, mask)
        scores, penalty = output if isinstance(output, tuple | list) and len(output) == 2 else (output, None)
        if isinstance(scores, Tensor) and (1, *scores.shape) == expected:  # a final .squeeze(), on one episode
            scores = scores[None]
        if not isinstance(scores, Tensor) or scores.shape != expected or not scores.is_floating_point():
            is_column = isinstance(scores, Tensor) and scores.shape == (*expected, 1)
            remedy = "End it with .squeeze(-1)." if is_column else "Give each candidate one score; the grader picks."
            reason = (
                f"forward must return floating-point scores of shape [B, K] = {list(expected)}, or (scores, penalty), "
                f"but returned {_describe(scores)}. {remedy}"
            )
            raise Fault("seal", "bad_scores", reason, self.where)
        if not isinstance(penalty, Tensor | int | float | None):
            raise Fault("seal", "bad_scores", f"The penalty must be a tensor, not {_describe(penalty)}.", self.where)
        return scores, penalty if isinstance(penalty, Tensor) else None


@dataclass(frozen=True)
class Capture:
    """A module's graph, and the recordings of its train and eval traces."""

    graph: Graph
    tensors: list[Tensor]  # the module's own tensors, and not copies
    recordings: tuple[Recording, Recording]

    def first_difference(self, other: "Capture") -> str | None:
        """Return the source line of the first node that differs between two captures, if there is one."""
        for pair in zip(self.recordings, other.recordings, strict=True):
            shorter, longer = sorted(pair, key=lambda recording: len(recording.nodes))
            for at, line in enumerate(longer.lines[: len(shorter.nodes)]):
                if shorter.nodes[at] != longer.nodes[at] or shorter.shapes[at] != longer.shapes[at]:
                    return line
        return None


def capture(ranker: Ranker, features: Tensor, mask: Tensor) -> Capture:
    """Trace train mode with gradients, and eval mode without, as each is used. The module's tensors are restored."""
    state, changed = State(ranker.module), set[int]()
    train, train_recording = _trace(ranker, state, changed, features, mask, training=True)
    evaluation, eval_recording = _trace(ranker, state, changed, features, mask, training=False)
    for slot, where in (train_recording.reads | eval_recording.reads).items():
        if slot in changed:
            raise value_read(where)
    first_result = FIRST_STORED + len(state.tensors)
    graph = Graph(state.describe(), _numbered(train, first_result), _numbered(evaluation, first_result))
    return Capture(graph, state.tensors, (train_recording, eval_recording))


def _trace(
    ranker: Ranker, state: State, changed: set[int], features: Tensor, mask: Tensor, training: bool
) -> tuple[Trace, Recording]:
    ranker.module.train(training)
    features, mask = features.clone(), mask.clone()
    tracer, buffers = Tracer(state, features, mask), state.buffer_places()
    with state.restored(changed), torch.set_grad_enabled(training):
        scores, penalty = tracer.run(lambda: ranker(features, mask))
        updates = [
            (slot, tracer.slot_of(now))
            for held, name, slot in buffers
            if (now := held[name]) is not None and now is not state.tensors[slot - FIRST_STORED]
        ]
        penalty_slot = None if penalty is None else tracer.slot_of(penalty)
        return Trace(tracer.recording.nodes, tracer.slot_of(scores), penalty_slot, updates), tracer.recording


def _numbered(trace: Trace, first_result: int) -> Trace:
    def slot(provisional: int) -> int:
        return provisional if provisional >= 0 else first_result - provisional - 1

    def argument(value: Any) -> Any:
        if isinstance(value, list):
            return [argument(item) for item in value]
        return Ref(slot(value.slot)) if isinstance(value, Ref) else value

    nodes = [
        msgspec.structs.replace(
            node,
            args=argument(node.args),
            kwargs={name: argument(value) for name, value in node.kwargs.items()},
        )
        for node in trace.nodes
    ]
    penalty = None if trace.penalty is None else slot(trace.penalty)
    return Trace(nodes, slot(trace.scores), penalty, [(target, slot(source)) for target, source in trace.updates])


def _describe(value: object) -> str:
    return f"{value.dtype} of shape {list(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
