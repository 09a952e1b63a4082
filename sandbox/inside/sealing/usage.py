"""Check that a module scores alike however its owner comes to call it, since only one way is graded.

That way is eval mode, under `torch.no_grad()`, with a mask, on a batch of the training size.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

from sandbox.audit import node_flops
from sandbox.inside.faults import Fault, blamed
from sandbox.inside.interpreter import Program
from sandbox.inside.sealing.capture import Capture, Ranker
from sandbox.inside.sealing.fidelity import TOLERANCE, run_graph, same_scores
from sandbox.inside.sealing.state import State
from sandbox.inside.sealing.synthetic import Batch, Draw
from sandbox.operations import RANDOM, family

TRIES = 3  # rounding can tip a tie once, so a difference counts only if it shows on this many draws
LAST_PLACES = 8  # of the narrowest type in the graph, by which another kernel may round differently
# The largest batch that is tried is the largest within all these, and at least one more than the training batch.
MOST_EPISODES, MOST_FLOPS, MOST_ELEMENTS, MOST_OPERATIONS = 2049, 10**8, 4 * 10**6, 20_000

GRAD_MODE = (
    "In eval mode it must score alike with and without gradients. To tell training from use, test self.training, "
    "and not torch.is_grad_enabled(), torch.is_inference_mode_enabled() or requires_grad."
)
BATCH_SIZE = (
    "An episode must score alike in a batch of any size. Use len(x) and x.shape[0] only to shape tensors, write no "
    "batch size into the code, and give .squeeze() its axis."
)
NO_MASK = "Leaving the mask out must mean that every candidate is real, so treat None as a mask of True."


@dataclass(frozen=True)
class _Use:
    """Another way to call the module, and the refusal for a module that then scores differently."""

    description: str
    code: str
    remedy: str
    episodes: int
    mode: Callable[[], AbstractContextManager[Any]] = torch.no_grad
    with_mask: bool = True


def check_usage(ranker: Ranker, captured: Capture, draw: Draw) -> None:
    """Raise `Fault` if the module's eval scores depend on the grad mode, the batch size or an omitted mask."""
    caller = _Caller(ranker, captured)
    batch = draw()
    size = len(batch[0])
    graded: dict[bool, Tensor] = {}  # the batch's scores, with random draws fixed or not
    for use in _uses(ranker, captured, size):
        resized = use.episodes != size
        if resized not in graded:
            graded[resized] = caller.score(batch, fix_draws=resized)
        if caller.agrees(use, batch, graded[resized]):
            continue
        others = (draw() for _ in range(TRIES - 1))
        if any(caller.agrees(use, other, caller.score(other, fix_draws=resized)) for other in others):
            continue
        if resized and caller.looks_across(batch, draw()):
            return  # that is the true cause, and the stage `claims` names it
        raise Fault(
            "seal", use.code, f"Its scores change when it is called {use.description}. {use.remedy}", ranker.where
        )


def check_reloading(captured: Capture, rebuilt: list[Tensor], draw: Draw) -> None:
    """Raise `Fault` if loading the module's state_dict into another build would not give the module's scores.

    `captured` holds tensors that training calls have changed, and `rebuilt` those of a new build.
    """
    graph = captured.graph
    if not any(stored.role == "parameter" for stored in graph.stored):
        return  # nothing was fitted to its random tensors, so a new build is as good as another seed
    kept = list(zip(graph.stored, captured.tensors, rebuilt, strict=True))
    lost = [stored for stored, own, new in kept if not stored.names and not torch.equal(own, new)]
    if not lost:
        return
    batch, program, scores = draw(), Program(graph, graph.eval), []
    for tensors in (captured.tensors, [own if stored.names else new for stored, own, new in kept]):
        torch.default_generator.manual_seed(0)
        with torch.no_grad():
            scores.append(run_graph(program, [tensor.clone() for tensor in tensors], batch)[0])
    if not same_scores(scores[1], scores[0], batch[1]):
        reason = (
            f"Its scores depend on a tensor of shape {lost[0].shape} that changes with the seed or in training, and is "
            "not in the module's state_dict, so the saved weights would not give the ranker that was graded. Keep it "
            "with self.register_buffer(name, tensor), without persistent=False."
        )
        raise Fault("seal", "unsaved_tensor", reason)


def _uses(ranker: Ranker, captured: Capture, batch: int) -> Iterator[_Use]:
    yield _Use("with gradients on", "depends_on_grad_mode", GRAD_MODE, batch, torch.enable_grad)
    yield _Use("under torch.inference_mode()", "depends_on_grad_mode", GRAD_MODE, batch, torch.inference_mode)
    if ranker.may_omit_mask:
        yield _Use("without a mask", "depends_on_mask", NO_MASK, batch, with_mask=False)
    for size in sorted({1, 2, 3, batch // 2 + 1, _largest_batch(captured, batch)} - {batch}):
        yield _Use(f"on a batch of {size:,} and not {batch:,}", "depends_on_batch_size", BATCH_SIZE, size)


def _largest_batch(captured: Capture, batch: int) -> int:
    nodes, shapes = captured.graph.eval.nodes, captured.recordings[1].shapes
    flops, elements = sum(map(node_flops, nodes, shapes)), sum(each.size for each in shapes)
    growth = min(MOST_FLOPS / (flops + 1), MOST_ELEMENTS / (elements + 1), MOST_OPERATIONS / (len(nodes) + 1))
    return max(batch + 1, min(MOST_EPISODES, int(batch * growth)))


class _Caller:
    """Calls the module in eval mode, each time from the same tensors and the same random seed."""

    def __init__(self, ranker: Ranker, captured: Capture) -> None:
        self._ranker, self._state = ranker, State(ranker.module.eval())
        for tensor in captured.tensors:
            self._state.slot_of(tensor)
        self._samples = captured.graph.eval.samples()
        self._tolerance = max(TOLERANCE, LAST_PLACES * captured.graph.last_place())

    def score(
        self,
        batch: tuple[Tensor, Tensor | None],
        fix_draws: bool,
        mode: Callable[[], AbstractContextManager[Any]] = torch.no_grad,
    ) -> Tensor:
        torch.default_generator.manual_seed(0)
        with self._state.restored(set()), mode(), _FixedDraws() if fix_draws and self._samples else nullcontext():
            return self._ranker.run(*batch)[0].detach().clone()

    def agrees(self, use: _Use, batch: Batch, graded: Tensor) -> bool:
        """Whether `use` gives the batch's episodes their `graded` scores. Raises `Fault` if the module raises."""
        rows = torch.arange(use.episodes) % len(graded)
        features, mask = batch[0][rows], batch[1][rows]
        try:
            with blamed("seal", "forward"):
                found = self.score((features, mask if use.with_mask else None), len(rows) != len(graded), use.mode)
        except Fault as fault:
            if len(rows) > len(graded):
                return True  # a limit on the batch is no silent difference, and may be the sandbox's own memory
            reason = f"{fault.refusal.reason} That happens only when it is called {use.description}. {use.remedy}"
            raise Fault("seal", use.code, reason) from None
        return same_scores(found, graded[rows], mask, self._tolerance)

    def looks_across(self, batch: Batch, other: Batch) -> bool:
        """Whether the first episode's scores change when the rest of its batch is swapped for `other`."""
        features, mask = (torch.cat([own[:1], new[1:]]) for own, new in zip(batch, other, strict=True))
        before, after = (self.score(each, fix_draws=True)[:1] for each in (batch, (features, mask)))
        return not same_scores(after, before, mask[:1], self._tolerance / 100)


class _FixedDraws(TorchDispatchMode):
    """Replaces every random draw by a constant, since one seed gives other draws in a batch of another size."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports its compiler, to keep it out of this hook

    def __torch_dispatch__(self, op: OpOverload, types: object, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        if family(op.__name__) in RANDOM:
            result.fill_(0.5 if result.is_floating_point() else 0)
        return result
