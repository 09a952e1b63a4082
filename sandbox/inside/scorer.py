"""Score batches with a graph in eval mode. One tape serves all the graph's seeds, from request to request."""

from functools import lru_cache

import torch
from torch import Tensor

from resolvent.tape import Taped
from sandbox.graph import decode_graph
from sandbox.inside.faults import Fault
from sandbox.inside.interpreter import Program, Watch
from sandbox.messages import Model

KEPT_SCORERS = 8  # enough for a bed's references

Kind = tuple[torch.Size, torch.dtype]


class Scorer:
    """Scores batches of one shape with the values in `stored`. It leaves them alone, so no batch affects another."""

    def __init__(self, graph: bytes, sizes: tuple[int, ...] | None, stored: tuple[Kind, ...]) -> None:
        decoded = decode_graph(graph)
        self.stored = [torch.zeros(shape, dtype=dtype) for shape, dtype in stored]
        self._program = Program(decoded, decoded.eval, sizes, fast=True)
        self.taped = Taped(self._run, state=[])

    @torch.no_grad()
    def __call__(self, features: Tensor, mask: Tensor | None, watch: Watch | None = None) -> Tensor:
        """Return scores [B, K] in float64. Raises `Fault` if the graph gives anything else."""
        inputs = (features,) if mask is None else (features, mask)
        (scores,) = self._run(*inputs, watch=watch) if watch else self.taped(*inputs)
        return scores.to(torch.float64, copy=True)

    def _run(self, features: Tensor, mask: Tensor | None = None, *, watch: Watch | None = None) -> list[Tensor]:
        scores, _ = self._program([tensor.clone() for tensor in self.stored], features, mask, watch)
        check_shape(scores, features)
        return [scores]


def scorer_for(model: Model, stored: list[Tensor], features: Tensor, mask: Tensor | None) -> Scorer:
    """Return a scorer of the model's graph that holds the values in `stored`, for batches of episodes like these."""
    sizes, kinds = model.sizes and tuple(model.sizes[1]), tuple((tensor.shape, tensor.dtype) for tensor in stored)
    scorer = _kept_scorer(model.graph, sizes, kinds, batch=(model.batch, features.shape[1:], mask is None))
    for own, tensor in zip(scorer.stored, stored, strict=True):
        own.copy_(tensor.detach())
    return scorer


@lru_cache(KEPT_SCORERS)
def _kept_scorer(graph: bytes, sizes: tuple[int, ...] | None, stored: tuple[Kind, ...], batch: object) -> Scorer:
    """`batch` is only part of the key, since a tape fits inputs of one shape."""
    return Scorer(graph, sizes, stored)


def check_shape(scores: Tensor, features: Tensor) -> None:
    if scores.shape != features.shape[:2] or not scores.is_floating_point():
        raise Fault("seal", "bad_scores", f"The graph gives {scores.dtype} of shape {list(scores.shape)}, not [B, K].")
