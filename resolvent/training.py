"""The training loop: a softmax over each episode's candidates, fitted to their expected values."""

import math
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from resolvent.errors import Diverged
from resolvent.objectives import OBJECTIVES, ObjectiveName

Ranker = Callable[..., Tensor | tuple[Tensor, Tensor]]

WARM_UP = 0.3  # share of the steps; with less, attention heads stall on some seeds
MAX_GRADIENT_NORM = 1.0
MAX_SKIPPED = 0.1  # share of the steps whose gradient may be non-finite
SHARPNESS_RATE = 5.0  # the temperature must travel far in few steps when scores are bounded


def train(
    ranker: Ranker,
    parameters: Sequence[Tensor],
    features: Tensor,
    values: Tensor,
    mask: Tensor | None = None,
    *,
    objective: ObjectiveName = "hit",
    steps: int = 600,
    batch: int = 128,
    learning_rate: float = 1e-2,
    weight_decay: float = 0.0,
    emphasis: float = 1.0,
    seed: int = 0,
) -> list[float]:
    """Fit `parameters` in place, and return each step's loss.

    `features` is [N, K, F]. `values` [N, K] is each candidate's expected value, higher is better: a chance under
    `hit` and `success`, and minus the cost under `cost`. `ranker(x)`, or `ranker(x, mask)` where there is a mask,
    returns scores or `(scores, penalty)`. Every batch lists its candidates in a new random order. An `emphasis`
    above 1 spends the ranker's capacity on each episode's best candidates; see `soft_targets`.
    """
    log_sharpness = torch.zeros((), device=features.device, requires_grad=True)
    optimiser = _AdamW([*parameters, log_sharpness], weight_decay)
    targets = soft_targets(values, mask, objective, emphasis)
    flat, losses, skipped = features.flatten(0, 1), [], 0
    for step, (rows, order) in enumerate(_batches(values.shape, steps, batch, seed)):
        real = None if mask is None else mask[rows, order]
        # Twice as fast as features[rows, order], which copies wide rows a number at a time.
        shown = flat.index_select(0, (rows * values.shape[1] + order).flatten().to(flat.device)).unflatten(
            0, order.shape
        )
        output = ranker(shown) if real is None else ranker(shown, real)
        scores, penalty = output if isinstance(output, tuple) else (output, None)
        loss = _cross_entropy(scores, (SHARPNESS_RATE * log_sharpness).exp(), targets[rows, order], real)
        if penalty is not None:
            loss = loss + penalty.mean()
        if optimiser.step(loss, learning_rate * _schedule(step / steps, steps)):
            losses.append(loss.item())
            continue
        losses.append(losses[-1] if losses else 0.0)
        skipped += 1
        if skipped > MAX_SKIPPED * steps:
            raise Diverged(f"the loss or its gradient was not finite in {skipped} of the first {step + 1} steps")
    return losses


def soft_targets(values: Tensor, mask: Tensor | None, objective: ObjectiveName, emphasis: float = 1.0) -> Tensor:
    """Weights [N, K] for the cross-entropy, which rank the candidates as their values do.

    They are raised to the power `emphasis`, and each episode keeps its total weight.
    """
    real = torch.ones_like(values, dtype=torch.bool) if mask is None else mask
    return OBJECTIVES[objective].targets(values.where(real, 0), real, emphasis)


def _cross_entropy(scores: Tensor, sharpness: Tensor, targets: Tensor, mask: Tensor | None) -> Tensor:
    if mask is None:
        logits = scores.float() * sharpness
    else:  # padding may score -inf, which would make the temperature's gradient NaN
        logits = (scores.float().where(mask, 0) * sharpness).masked_fill(~mask, -1e30)
    return (logits.log_softmax(1) * targets).sum() / -len(scores)


def _batches(shape: torch.Size, steps: int, batch: int, seed: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Rows [batch, 1] and an order [batch, K] for each step. Every episode is used before any is used again."""
    episodes, candidates = shape
    generator = torch.Generator().manual_seed(seed)
    epochs = [torch.randperm(episodes, generator=generator) for _ in range(math.ceil(steps * batch / episodes))]
    for rows in torch.cat(epochs)[: steps * batch].view(steps, batch, 1):
        yield rows, torch.rand(batch, candidates, generator=generator).argsort(1)


def _schedule(progress: float, steps: int) -> float:
    """One cycle: a straight rise, then a straight fall to zero."""
    return min(1.0, (progress + 1 / steps) / WARM_UP, (1 - progress) / (1 - WARM_UP))


class _AdamW:
    """torch's fused AdamW with clipping. Its optimiser classes import the compiler, which costs seconds."""

    def __init__(self, parameters: list[Tensor], weight_decay: float) -> None:
        self.parameters, self.weight_decay = parameters, weight_decay
        self.means = [torch.zeros_like(parameter) for parameter in parameters]
        self.squares = [torch.zeros_like(parameter) for parameter in parameters]
        self.counts = [torch.zeros((), device=parameter.device) for parameter in parameters]

    def step(self, loss: Tensor, learning_rate: float) -> bool:
        """Take one step, unless the loss or its gradient is not finite."""
        found = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        with torch.no_grad():
            # The fused kernel walks raw memory, so each gradient must be laid out as its parameter is.
            gradients = [
                gradient if gradient.stride() == parameter.stride() else torch.empty_like(parameter).copy_(gradient)
                for gradient, parameter in zip(found, self.parameters, strict=True)
            ]
            norm = math.hypot(*torch.stack(torch._foreach_norm(gradients)).tolist())
            if not math.isfinite(norm + loss.item()):
                return False
            if norm > MAX_GRADIENT_NORM:
                gradients = list(torch._foreach_mul(gradients, MAX_GRADIENT_NORM / norm))
            adamw(
                self.parameters,
                gradients,
                self.means,
                self.squares,
                [],
                self.counts,
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.95,
                lr=learning_rate,
                weight_decay=self.weight_decay,
                eps=1e-8,
                maximize=False,
            )
        return True
