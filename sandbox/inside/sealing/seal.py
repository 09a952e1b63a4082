"""The first program: run the submission's Python, which sees only `spec` and random numbers, and return its graph."""

import copy
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from typing import Any

import torch
from torch import Tensor, nn

from sandbox.audit import tally
from sandbox.graph import encode_graph
from sandbox.inside.faults import Fault, blamed
from sandbox.inside.importer import import_entry
from sandbox.inside.interpreter import load_stored, save_stored
from sandbox.inside.library_setup import ignore_compiling_and_threads, seed_everything
from sandbox.inside.sealing import tripwire
from sandbox.inside.sealing.capture import Capture, Ranker, capture
from sandbox.inside.sealing.fidelity import check_fidelity
from sandbox.inside.sealing.synthetic import SPREADS, Draw, random_batch
from sandbox.inside.sealing.usage import check_reloading, check_usage
from sandbox.messages import Budget, Refused, Seal, Sealed


def seal(request: Seal, send: Callable[[Refused], None]) -> Sealed:
    """Import the submission and seal what it builds. Raises `Fault`; the tripwire reports through `send`."""
    _make_torch_match_graphs()
    if request.tripwire:
        tripwire.arm(send)
    seed_everything(request.seeds[0])
    with blamed("isolation", f"Importing {request.entry}"):
        build = getattr(import_entry(request.sources, request.entry), "build", None)
    if not callable(build):
        or_open = 'If it has its own fit and score instead, put "kind": "open" in the manifest.'
        reason = f"{request.entry} must define build(spec), which returns the module. {or_open}"
        raise Fault("isolation", "no_build", reason)
    return seal_modules(lambda: build(copy.deepcopy(request.spec)), request)


def seal_modules(build: Callable[[], object], request: Seal) -> Sealed:
    """Build and trace one module for each seed, and return their common graph. Raises `Fault`."""
    generator = torch.Generator().manual_seed(0)
    draws: list[Draw] = [partial(random_batch, request, generator, spread) for spread in SPREADS]
    first, tensors, fits = None, [], True
    for seed in request.seeds:
        seed_everything(seed)
        with blamed("isolation", "build(spec)"):
            module = build()
        if not isinstance(module, nn.Module):
            found = f"the class {module.__name__} itself" if isinstance(module, type) else type(module).__name__
            reason = (
                f"build(spec) must return a torch.nn.Module, but returned {found}. Put the scoring in the forward of a "
                "subclass, and end with a line such as `return MyRanker(spec)`."
            )
            raise Fault("isolation", "no_module", reason)
        with blamed("seal", "forward"):
            ranker = Ranker(module, request.padded)
            draw = _settle(ranker, draws)
            captured = capture(ranker, *draw())
            if first is None and request.budget:
                fits = _fits_budget(captured, request.budget, request.batch)
            if first and captured.graph != first.graph:
                raise Fault(
                    "seal",
                    "graphs_differ",
                    "Two builds gave different graphs. Only tensor values may change with the seed, so keep random "
                    "choices in buffers; and no size or number in the code may follow the data or earlier calls.",
                    first.first_difference(captured) or ranker.where,
                )
            tensors.append(save_stored(captured.tensors))
            if first is None and request.compare:
                check_fidelity(ranker, captured, draw, request.steps)
                check_usage(ranker, captured, draw)
            first = first or captured
    assert first is not None
    if request.compare and fits:  # for a table that is too large, saving it would be no remedy
        with blamed("seal", "The graph"):
            check_reloading(first, load_stored(first.graph, tensors[-1]), draw)
    return Sealed(encode_graph(first.graph), tensors)


def _settle(ranker: Ranker, draws: list[Draw]) -> Draw:
    """Call the module, so that lazy layers and caches are made, and undo what that does to its buffers.

    Return the kind of random episodes that suits it.
    """
    before = [
        (part._buffers, name, buffer, buffer.clone())
        for part in ranker.module.modules()
        for name, buffer in part._buffers.items()
        if buffer is not None and not nn.parameter.is_lazy(buffer)
    ]
    ranker.module.eval()
    draw = _suitable(ranker, draws)
    for buffers, name, buffer, value in before:
        if getattr(buffers[name], "shape", None) == value.shape:
            buffers[name] = buffer.detach().copy_(value)
    return draw


def _suitable(ranker: Ranker, draws: list[Draw]) -> Draw:
    """Return the first kind of episodes on which the module gives finite scores, or else the first kind of all."""
    for draw in draws:
        features, mask = draw()
        with suppress(Exception):
            if ranker(features, mask.clone())[0][mask].isfinite().all():
                return draw
    ranker.run(*draws[0]())  # raises what a valid index does not mend
    return draws[0]


def _fits_budget(captured: Capture, budget: Budget, batch: int) -> bool:
    """The host's count decides. But raise `Fault` at four times the budget, before the time limit is reached."""
    counted = tally(captured.graph, [recording.shapes for recording in captured.recordings], batch)
    far = Budget(4 * budget.numbers, 4 * budget.flops, budget.operations)
    if (overrun := counted.overrun(budget)) and counted.overrun(far):
        raise Fault("budget", *overrun)
    return overrun is None


def _make_torch_match_graphs() -> None:
    """Make the module see what its graph will: `empty` as zeros, one thread, and no compiler."""

    def zeroed(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
        @wraps(make)
        def made(*args: Any, **kwargs: Any) -> Tensor:
            tensor = make(*args, **kwargs)
            tensor.detach().zero_()
            return tensor

        return made

    for owner, name in ((torch, "empty"), (torch, "empty_like"), (Tensor, "new_empty")):
        setattr(owner, name, zeroed(getattr(owner, name)))
    ignore_compiling_and_threads()
    torch.jit.script = torch.compile  # type: ignore[assignment]  # torch 2.16 has none
