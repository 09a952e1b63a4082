"""Sealing must never silently change an honest model: compare the graph with the module it came from."""

import random
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from sandbox.inside.capture import Capture, Ranker, capture
from sandbox.inside.faults import Fault
from sandbox.inside.interpreter import Program

Batch = tuple[Tensor, Tensor]

# Train and eval calls, in turn. After the first the parameters are shaken, since a zero layer hides all before it.
TRAINING = (True, True, False, True, False)
SHAKE = 0.05
TOLERANCE = 2e-3  # of the largest value; the library solves another way while it is traced

CHANGING_CODE = (
    "The module does not do the same from one call to the next, and a graph would freeze it as it was. Keep counters "
    "and state in a buffer (register_buffer), draw random numbers with torch, and let no size follow the data."
)


def check_fidelity(ranker: Ranker, captured: Capture, draw: Callable[[], Batch], steps: int) -> None:
    """This spoils the module. `steps` is how many calls training will make."""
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


def _compare_calls(ranker: Ranker, captured: Capture, draw: Callable[[], Batch]) -> None:
    graph = captured.graph
    stored = [tensor.detach().clone().requires_grad_(tensor.requires_grad) for tensor in captured.tensors]
    theirs, ours = ([each for each in tensors if each.requires_grad] for tensors in (captured.tensors, stored))
    programs = {True: Program(graph, graph.train), False: Program(graph, graph.eval)}
    for call, training in enumerate(TRAINING):
        features, mask = draw()
        ranker.module.train(training)
        torch.default_generator.manual_seed(call)
        expected = _outcome(*ranker(features.clone(), mask.clone()), mask, theirs if training else [])
        torch.default_generator.manual_seed(call)
        try:
            found = _outcome(*programs[training](stored, features, mask), mask, ours if training else [])
        except (RuntimeError, IndexError, ValueError) as error:
            raise _changing(ranker, captured, draw, f"On a new input the graph fails ({error!s:.200}).") from None
        if not all(map(_close, found[:2], expected[:2])):
            raise _changing(ranker, captured, draw, "The graph's scores are not the module's.")
        if not _close(found[2], expected[2]):
            raise Fault(
                "seal",
                "unfaithful",
                "The graph's gradients are not the module's: a custom backward or a hook cannot be sealed. "
                "For a straight-through estimator, write x + (q - x).detach().",
                captured.recordings[0].custom_backward or ranker.where,
            )
        if call == 0 and not expected[2].isfinite().all() and expected[0].isfinite().all():
            reason = "The gradient is not finite. A square root, norm or angle at zero needs a small epsilon."
            raise Fault("seal", "not_finite", reason, ranker.where)
        for their, our in zip(theirs, ours, strict=True):
            shake = SHAKE * torch.randn_like(their)
            their.data.add_(shake)
            our.data.add_(shake)


def _outcome(scores: Tensor, penalty: Tensor | None, mask: Tensor, parameters: list[Tensor]) -> list[Tensor]:
    """The real candidates' scores, the penalty, and all the gradients of a mixture of them."""
    scores, penalty = scores[mask], torch.zeros(()) if penalty is None else penalty.float().mean()
    loss = (scores * torch.arange(len(scores)).cos()).sum() + penalty
    gradients = [torch.zeros_like(parameter) for parameter in parameters]
    if parameters and loss.requires_grad:
        gradients = list(torch.autograd.grad(loss, parameters, materialize_grads=True))
    return [scores, penalty, torch.cat([torch.zeros(1), *(gradient.flatten() for gradient in gradients)])]


def _close(found: Tensor, expected: Tensor) -> bool:
    found, expected = found.detach().double(), expected.detach().double()
    scale = expected.nan_to_num(0, 0, 0).abs().max().item()
    return torch.allclose(found, expected, rtol=0, atol=TOLERANCE * scale, equal_nan=True)


def _changing(ranker: Ranker, captured: Capture, draw: Callable[[], Batch], symptom: str) -> Fault:
    where = captured.first_difference(capture(ranker, *draw()))
    return Fault("seal", "unfaithful", f"{symptom} {CHANGING_CODE}", where or ranker.where)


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
