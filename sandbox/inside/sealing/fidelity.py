"""Compare a graph with the module that it came from, so that sealing never changes an honest model silently."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sandbox.graph import Node
from sandbox.inside.faults import Fault
from sandbox.inside.interpreter import Call, Program
from sandbox.inside.sealing.capture import Capture, Ranker, capture
from sandbox.inside.sealing.synthetic import Batch, Draw, call_with_valid_indices

# Train and eval calls, in turn. After each the parameters are shaken, since a zero layer hides all before it.
TRAINING = (True, True, False, True, False)
SHAKE = 0.05
TOLERANCE = 2e-3  # relative; the library solves another way while it is traced

CHANGING_CODE = (
    "The module does not do the same from one call to the next, and a graph would freeze it as it was. Keep counters "
    "and state in a buffer (register_buffer), draw random numbers with torch, and let no size follow the data."
)
UNSEEN_STEP = (
    "The module repeats itself, so the cause is a step that tracing does not see: a branch on whether it is being "
    "traced, or a change to a tensor through NumPy or its storage. Take one path, in torch operations."
)
CUSTOM_BACKWARD = (
    "A graph keeps the forward of an autograd.Function but not its custom backward, and differentiating this forward "
    "{outcome}. Write it with ordinary operations, none of them in place. To keep your own gradient, return "
    "y.detach() + (z - z.detach()), where y is the value and z has that gradient. For a straight-through estimator, "
    "that is x + (q - x).detach()."
)


def check_fidelity(ranker: Ranker, captured: Capture, draw: Draw, steps: int) -> None:
    """Raise `Fault` unless the graph gives the module's scores and gradients, now and after `steps` calls.

    The module's parameters and buffers are left changed.
    """
    counters, chance = _python_numbers(ranker.module), _python_chance()
    _compare_calls(ranker, captured, draw)
    if _python_chance() != chance:
        raise Fault("seal", "unfaithful", f"forward uses Python's or NumPy's random. {CHANGING_CODE}", ranker.where)
    # A counter may matter only after many calls, so wind each one on to the end of training.
    moved = {key: now - counters[key] for key, now in _python_numbers(ranker.module).items() if key in counters}
    if any(moved.values()):
        for (part, name), distance in moved.items():
            setattr(part, name, getattr(part, name) + distance * steps)
        if (later := capture(ranker, *draw())).graph != captured.graph:
            raise Fault("seal", "unfaithful", CHANGING_CODE, captured.first_difference(later) or ranker.where)


def same_scores(found: Tensor, expected: Tensor, mask: Tensor, tolerance: float = TOLERANCE) -> bool:
    """Whether scores [B, K] agree on the real candidates.

    The tolerance follows each score's own size and that of the two best, so a loser's -1e9 does not widen it.
    """
    found, expected = found.detach().double(), expected.detach().double()
    best = expected.where(mask, -torch.inf).topk(min(2, expected.shape[1])).values.nan_to_num(0, 0, 0).abs().amax(1)
    scale = expected.abs().maximum(best.clamp_min(best.median())[:, None])
    close = ((found - expected).abs() <= tolerance * scale) & expected.isfinite()
    return bool((close | (found == expected) | (found.isnan() & expected.isnan()))[mask].all())


def run_graph(program: Program, stored: list[Tensor], batch: Batch) -> tuple[Tensor, Tensor | None]:
    """Run a graph on random episodes, as `Ranker.run` does the module."""

    def watch(place: int, node: Node, call: Call, args: list[Any], kwargs: dict[str, Any]) -> Any:
        return call_with_valid_indices(call, args, kwargs)

    return program(stored, *batch, watch)


def _compare_calls(ranker: Ranker, captured: Capture, draw: Draw) -> None:
    graph = captured.graph
    stored = [tensor.detach().clone().requires_grad_(tensor.requires_grad) for tensor in captured.tensors]
    theirs, ours = ([each for each in tensors if each.requires_grad] for tensors in (captured.tensors, stored))
    programs = {True: Program(graph, graph.train), False: Program(graph, graph.eval)}
    for call, training in enumerate(TRAINING):
        batch = _, mask = draw()
        ranker.module.train(training)
        with torch.set_grad_enabled(training):
            torch.default_generator.manual_seed(call)
            expected = ranker.run(*batch)
            torch.default_generator.manual_seed(call)
            try:
                found = run_graph(programs[training], stored, batch)
            except (RuntimeError, IndexError, ValueError) as error:
                raise _differs(ranker, captured, draw, f"On a new input the graph fails ({error!s:.200}).") from None
        if not same_scores(found[0], expected[0], mask) or not _close(_mean(found[1]), _mean(expected[1])):
            raise _differs(ranker, captured, draw, "The graph's scores are not the module's.")
        if training:
            gradient = _gradient(*expected, mask, theirs)
            _compare_gradients(ranker, captured, gradient, found, mask, ours)
            if call == 0 and expected[0][mask].isfinite().all() and not gradient.isfinite().all():
                _check_gradient_on_positive_features(ranker, programs[True], stored, batch)
        for their, our in zip(theirs, ours, strict=True):
            shake = SHAKE * torch.randn_like(their)
            their.data.add_(shake)
            our.data.add_(shake)


def _compare_gradients(
    ranker: Ranker,
    captured: Capture,
    expected: Tensor,
    output: tuple[Tensor, Tensor | None],
    mask: Tensor,
    parameters: list[Tensor],
) -> None:
    try:
        if _close(_gradient(*output, mask, parameters), expected):
            return
        outcome = "gives another gradient"
    except RuntimeError as error:
        outcome = f"fails ({str(error).partition(':')[0]:.200})"
    if where := captured.recordings[0].custom_backward:
        raise Fault("seal", "unfaithful", CUSTOM_BACKWARD.format(outcome=outcome), where)
    reason = (
        f"The graph gives the module's scores, but differentiating it {outcome}. A graph cannot keep a backward hook "
        "or a custom backward, so remove it. For a straight-through estimator, write x + (q - x).detach()."
    )
    raise Fault("seal", "unfaithful", reason, ranker.where)


def _check_gradient_on_positive_features(ranker: Ranker, program: Program, stored: list[Tensor], batch: Batch) -> None:
    """A module may rightly count on a feature being positive, so only a gradient that fails there too is refused."""
    features, mask = batch
    copies = [tensor.detach().clone().requires_grad_(tensor.requires_grad) for tensor in stored]
    output = run_graph(program, copies, (features.sigmoid(), mask))
    if not _gradient(*output, mask, [each for each in copies if each.requires_grad]).isfinite().all():
        reason = "The gradient is not finite. A square root, norm or angle at zero needs a small epsilon."
        raise Fault("seal", "not_finite", reason, ranker.where)


def _gradient(scores: Tensor, penalty: Tensor | None, mask: Tensor, parameters: Sequence[Tensor]) -> Tensor:
    """Return all the gradients of a fixed mixture of the real candidates' scores and the penalty, as one vector."""
    scores = scores[mask]
    loss = (scores * torch.arange(len(scores)).cos()).sum() + _mean(penalty)
    gradients = [torch.zeros_like(parameter) for parameter in parameters]
    if parameters and loss.requires_grad:
        gradients = list(torch.autograd.grad(loss, parameters, materialize_grads=True))
    return torch.cat([torch.zeros(1), *(gradient.flatten() for gradient in gradients)])


def _mean(penalty: Tensor | None) -> Tensor:
    return torch.zeros(()) if penalty is None else penalty.float().mean()


def _close(found: Tensor, expected: Tensor) -> bool:
    found, expected = found.detach().double(), expected.detach().double()
    scale = expected.nan_to_num(0, 0, 0).abs().max().item()
    return torch.allclose(found, expected, rtol=0, atol=TOLERANCE * scale, equal_nan=True)


def _differs(ranker: Ranker, captured: Capture, draw: Draw, symptom: str) -> Fault:
    """Trace the module again, to tell one that changes between calls from one that tracing does not follow."""
    later = capture(ranker, *draw())
    repeats = later.graph == captured.graph and all(
        then is now or (not stored.names and torch.equal(then, now))
        for stored, then, now in zip(captured.graph.stored, captured.tensors, later.tensors, strict=True)
    )
    where = captured.first_difference(later)
    cause = UNSEEN_STEP if repeats and where is None else CHANGING_CODE
    return Fault("seal", "unfaithful", f"{symptom} {cause}", where or ranker.where)


def _python_numbers(module: nn.Module) -> dict[tuple[nn.Module, str], float]:
    return {
        (part, name): value
        for part in module.modules()
        for name, value in vars(part).items()
        if type(value) in (int, float)
    }


def _python_chance() -> tuple[object, ...]:
    _, keys, *rest = np.random.get_state()
    return random.getstate(), bytes(keys), *rest  # type: ignore[arg-type]
