"""The sandbox program that surveys, trains and scores graphs. It runs our code alone, and no submission's Python."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from resolvent.descent import Descent
from resolvent.errors import Diverged
from resolvent.tape import Taped
from sandbox.graph import decode_graph
from sandbox.inside.faults import Fault, blamed
from sandbox.inside.interpreter import Program, Watch, load_stored, save_stored, save_tensors
from sandbox.inside.scorer import check_shape, scorer_for
from sandbox.inside.solves import inspect_solves, replace_unsolvable
from sandbox.inside.survey import worst_case_shapes
from sandbox.messages import (
    Array,
    Held,
    Hold,
    Inputs,
    Inspect,
    Inspected,
    Message,
    Model,
    Score,
    Scored,
    Survey,
    Surveyed,
    Train,
    Trained,
)

Batch = tuple[Tensor, Tensor | None]


class Fitter:
    """Answers the host's requests, and keeps the training features from one to the next."""

    def __init__(self) -> None:
        self._training: Batch | None = None

    def answer(self, request: Survey | Hold | Train | Score | Inspect) -> Message:
        try:
            with blamed("seal", "The graph"):
                match request:
                    case Hold():
                        self._training = _tensors(request.inputs)
                        return Held()
                    case Train():
                        assert self._training is not None
                        return _train(request, *self._training)
                    case Survey():
                        return _survey(request.model, *_tensors(request.inputs))
                    case Score():
                        inputs = _tensors(request.inputs)
                        watch = replace_unsolvable if request.replace_unsolvable else None
                        scores = [_score(model, inputs, request.seed, watch).numpy() for model in request.models]
                        return Scored(Array.of(np.stack(scores)))
                    case Inspect():
                        score = partial(_score, request.model, _tensors(request.inputs), request.seed)
                        return Inspected(inspect_solves(score, request.real))
        except Fault as fault:
            return fault.refusal


def _survey(model: Model, features: Tensor, mask: Tensor | None) -> Surveyed:
    graph = decode_graph(model.graph)

    def run(program: Program, watch: Watch) -> Tensor:
        torch.default_generator.manual_seed(0)
        return program(load_stored(graph, model.tensors), features, mask, watch)[0]

    shapes = []
    for trace in (graph.train, graph.eval):
        scores, seen = worst_case_shapes(partial(run, Program(graph, trace)))
        check_shape(scores, features)
        if not (scores if mask is None else scores[mask]).isfinite().all():
            reason = "Untrained, it gives scores that are not finite. Look for a division, log or root near zero."
            raise Fault("seal", "not_finite", reason)
        shapes.append(seen)
    return Surveyed((shapes[0], shapes[1]))


def _train(request: Train, features: Tensor, mask: Tensor | None) -> Trained:
    model = request.model
    graph = decode_graph(model.graph)
    program, stored = (
        Program(graph, graph.train, model.sizes and model.sizes[0], fast=True),
        load_stored(graph, model.tensors),
    )

    def ranker(features: Tensor, mask: Tensor | None = None) -> Tensor | tuple[Tensor, Tensor]:
        scores, penalty = program(stored, features, mask)
        return scores if penalty is None else (scores, penalty.float())

    def in_eval_mode(features: Tensor, mask: Tensor | None = None) -> Tensor:
        return scorer_for(model, stored, features, mask)(features, mask)

    descent = Descent(
        features=features,
        values=_tensor(request.values),
        mask=mask,
        objective=request.objective,
        batch=model.batch,
        weight_decay=request.weight_decay,
        emphasis=request.emphasis,
        # A tape cannot follow a buffer that is replaced by another tensor.
        speed_up=lambda step: step if graph.train.updates else Taped(step, stored),
    )
    parameters, held_back = [tensor for tensor in stored if tensor.requires_grad], _tensor(request.held_back)
    try:
        losses, progress = descent.checked_run(
            ranker, in_eval_mode, parameters, request.schedule, request.seed, held_back, request.recipe_steps
        )
    except Diverged as error:
        reason = f"Training diverged: {error}. Lower the manifest's learning_rate, or bound what can overflow."
        raise Fault("seal", "diverged", reason) from None
    named = {name: tensor for entry, tensor in zip(graph.stored, stored, strict=True) for name in entry.names}
    return Trained(save_stored(stored), save_tensors(named), losses, progress)


def _score(model: Model, inputs: Batch, seed: int, watch: Watch | None = None) -> Tensor:
    """Return scores [N, K]. Each batch has its own seed, for a graph that draws random numbers."""
    scorer, parts = scorer_for(model, load_stored(decode_graph(model.graph), model.tensors), *inputs), []
    for number, (features, mask) in enumerate(_full_batches(*inputs, model.batch)):
        torch.default_generator.manual_seed(seed + number)
        parts.append(scorer(features, mask, watch))
    return torch.cat(parts)[: len(inputs[0])]


def _full_batches(features: Tensor, mask: Tensor | None, batch: int) -> Iterator[Batch]:
    """The graph was traced at one batch size, so the last batch is filled up with copies of its own episodes."""
    for start in range(0, len(features), batch):
        left = len(features) - start
        rows = slice(start, start + batch) if left >= batch else start + torch.arange(batch) % left
        yield features[rows], None if mask is None else mask[rows]


def _tensor(array: Array) -> Tensor:
    with warnings.catch_warnings(action="ignore"):  # the buffer may be read-only; nothing writes to it
        return torch.from_numpy(np.require(array.read(), requirements="A"))


def _tensors(inputs: Inputs) -> Batch:
    return _tensor(inputs.features), None if inputs.mask is None else _tensor(inputs.mask)
