"""One training run: gradient descent on a softmax over each episode's candidates, fitted to their values."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from resolvent.convergence import Check, Progress, Schedule
from resolvent.errors import Diverged
from resolvent.objectives import OBJECTIVES, ObjectiveName

Ranker = Callable[..., Tensor | tuple[Tensor, Tensor]]
Step = Callable[[Tensor], list[Tensor]]  # from a batch to its loss, its gradient's norm and the clipped gradients

WARM_UP = 0.3  # share of the steps; with less, attention heads stall on some seeds
MAX_GRADIENT_NORM = 1.0
MAX_SKIPPED = 0.1  # share of the steps whose gradient may be non-finite
SHARPNESS_RATE = 5.0  # the temperature must travel far in few steps when scores are bounded
CHECKED_EPISODES = 2048
CHECKED_BATCHES = 0.04  # for each of the recipe's steps, which keeps the three checks to a few percent of a run
DRAWN_AT_ONCE = 1 << 16  # candidates, in as many batches as they fill
WORST_FIT = -1e6  # of scores that are not finite


@dataclass(frozen=True, kw_only=True)
class Descent:
    """What all the runs on one training set share. `resolvent.training.train` describes the fields."""

    features: Tensor
    values: Tensor
    mask: Tensor | None
    objective: ObjectiveName
    batch: int
    weight_decay: float
    emphasis: float
    speed_up: Callable[[Step], Step] = lambda step: step  # for a ranker whose Python does the same on every call

    def run(
        self,
        ranker: Ranker,
        parameters: Sequence[Tensor],
        schedule: Schedule,
        seed: int,
        episodes: Tensor | None = None,
        after_step: Callable[[int, Tensor], None] = lambda done, sharpness: None,
    ) -> list[float]:
        """Fit `parameters` in place to the episodes at the indices `episodes`, or to all. Return each step's loss.

        Raises `Diverged` if too many steps give a loss or a gradient that is not finite.
        """
        steps, (count, candidates) = schedule.steps, self.values.shape
        log_sharpness = torch.zeros((), device=self.features.device, requires_grad=True)
        parameters = [*parameters, log_sharpness]
        optimiser = _AdamW(parameters, self.weight_decay)
        targets = soft_targets(self.values, self.mask, self.objective, self.emphasis).flatten()
        features, mask = self.features.flatten(0, 1), None if self.mask is None else self.mask.flatten()

        def differentiate(shown: Tensor) -> list[Tensor]:
            real = None if mask is None else _gather(mask, shown)
            scores, penalty = _call(ranker, _gather(features, shown), real)
            loss = _cross_entropy(scores, (SHARPNESS_RATE * log_sharpness).exp(), _gather(targets, shown), real)
            if penalty is not None:
                loss = loss + penalty.mean()
            return [loss, *_clipped_gradients(loss, parameters)]

        step, losses, skipped = self.speed_up(differentiate), [], 0
        batches = _batches(torch.arange(count) if episodes is None else episodes, candidates, steps, self.batch, seed)
        for done, shown in enumerate(batches, 1):
            loss, norm, *gradients = step(shown)
            if math.isfinite(loss.item() + norm.item()):
                optimiser.step(gradients, schedule.learning_rate * _rate_share((done - 1) / steps, steps))
                losses.append(loss.item())
            else:
                losses.append(losses[-1] if losses else 0.0)
                skipped += 1
            if skipped > MAX_SKIPPED * steps:
                raise Diverged(f"the loss or its gradient was not finite in {skipped} of the first {done} steps")
            after_step(done, log_sharpness)
        return losses

    def checked_run(
        self,
        ranker: Ranker,
        in_eval_mode: Ranker,
        parameters: Sequence[Tensor],
        schedule: Schedule,
        seed: int,
        held_back: Tensor,
        recipe_steps: int,
    ) -> tuple[list[float], Progress]:
        """Do `run`, and check `in_eval_mode` along the way on a sample of the episodes marked in `held_back` [N].

        The checks change nothing in the run. `seed` also seeds the ranker's own random numbers, such as dropout's.
        """
        rows = held_back.nonzero()[:, 0]
        count = min(len(rows), CHECKED_EPISODES, self.batch * math.ceil(CHECKED_BATCHES * recipe_steps))
        rows = rows[torch.arange(count) * len(rows) // count]
        due, checks = [math.ceil(schedule.steps / share) for share in (8, 2, 1)], {}

        def check(done: int, log_sharpness: Tensor) -> None:
            if done in due:
                with torch.no_grad(), torch.random.fork_rng(devices=[]):
                    checks[done] = self._check(in_eval_mode, rows, (SHARPNESS_RATE * log_sharpness).exp())

        episodes = (~held_back).nonzero()[:, 0] if schedule.holds_back and not held_back.all() else None
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            losses = self.run(ranker, parameters, schedule, seed, episodes, check)
        return losses, Progress(*(checks[done] for done in due))

    def _check(self, ranker: Ranker, rows: Tensor, sharpness: Tensor) -> Check:
        values = self.values[rows]
        real = torch.ones_like(values, dtype=torch.bool) if self.mask is None else self.mask[rows]
        scores, targets = self._scores(ranker, rows), soft_targets(values, real, self.objective, self.emphasis)
        loss = _cross_entropy(scores, sharpness, targets, real).item()
        of_equal_scores = _cross_entropy(torch.zeros_like(targets), 1.0, targets, real).item()
        lowest = _cross_entropy(targets.clamp(min=1e-30).log(), 1.0, targets, real).item()
        if not math.isfinite(loss):
            return Check(WORST_FIT, WORST_FIT)

        def picked(by: Tensor) -> float:
            top = by.masked_fill(~real, -math.inf)
            ties = top == top.amax(1, keepdim=True)
            return (values.where(real & ties, 0).double().sum(1) / ties.sum(1)).mean().item()

        # A bed lists the planner's pick first. Other data may not, so a random pick is the floor where it is better.
        first = -torch.arange(values.shape[1]).to(scores).expand_as(scores)
        floor = max(picked(first), picked(torch.zeros_like(scores)))
        return Check(_share(loss, of_equal_scores, lowest), _share(picked(scores), floor, picked(values)))

    def _scores(self, ranker: Ranker, rows: Tensor) -> Tensor:
        """Score these episodes with their candidates in a random order, in batches of the one size that a graph has."""
        generator, parts = torch.Generator().manual_seed(0), []
        for part in rows[torch.arange(math.ceil(len(rows) / self.batch) * self.batch) % len(rows)].split(self.batch):
            order = torch.rand(self.batch, self.values.shape[1], generator=generator).argsort(1)
            real = None if self.mask is None else self.mask[part[:, None], order]
            scores, _ = _call(ranker, self.features[part[:, None], order], real)
            parts.append(scores.float().gather(1, order.argsort(1).to(scores.device)))
        return torch.cat(parts)[: len(rows)]


def soft_targets(values: Tensor, mask: Tensor | None, objective: ObjectiveName, emphasis: float = 1.0) -> Tensor:
    """Return weights [N, K] for the cross-entropy, which rank the candidates as their values do.

    They are raised to the power `emphasis`, and each episode keeps its total weight.
    """
    real = torch.ones_like(values, dtype=torch.bool) if mask is None else mask
    return OBJECTIVES[objective].targets(values.where(real, 0), real, emphasis)


def _call(ranker: Ranker, features: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor | None]:
    output = ranker(features) if mask is None else ranker(features, mask)
    return output if isinstance(output, tuple) else (output, None)


def _share(reached: float, start: float, end: float) -> float:
    """Return how far `reached` is along the way from `start` to `end`, which is all of it if there is no way to go."""
    return 1.0 if math.isclose(start, end, rel_tol=1e-6) else (reached - start) / (end - start)


def _cross_entropy(scores: Tensor, sharpness: Tensor | float, targets: Tensor, mask: Tensor | None) -> Tensor:
    if mask is None:
        logits = scores.float() * sharpness
    else:  # padding may score -inf, which would make the temperature's gradient NaN
        logits = (scores.float().where(mask, 0) * sharpness).masked_fill(~mask, -1e30)
    return (logits.log_softmax(1) * targets).sum() / -len(scores)


def _batches(episodes: Tensor, candidates: int, steps: int, batch: int, seed: int) -> Iterator[Tensor]:
    """Yield each step's candidates [batch, K], numbered through all the episodes, and in a random order within each.

    Every episode is used before any is used again.
    """
    count = len(episodes)
    generator = torch.Generator().manual_seed(seed)
    epochs = [torch.randperm(count, generator=generator) for _ in range(math.ceil(steps * batch / count))]
    rows = episodes.cpu()[torch.cat(epochs)[: steps * batch]].view(steps, batch, 1)
    for some in rows.split(max(1, DRAWN_AT_ONCE // (batch * candidates))):
        keys = torch.rand(len(some), batch, candidates, generator=generator)
        yield from some * candidates + torch.from_numpy(keys.numpy().argsort())  # several times as fast as torch's


def _gather(rows: Tensor, shown: Tensor) -> Tensor:
    """Return rows[shown], twice as fast: indexing copies wide rows a number at a time."""
    return rows.index_select(0, shown.flatten().to(rows.device)).unflatten(0, shown.shape)


def _clipped_gradients(loss: Tensor, parameters: list[Tensor]) -> list[Tensor]:
    """Return the norm of the whole gradient, and then each parameter's part of it after clipping."""
    found = torch.autograd.grad(loss, parameters, materialize_grads=True)
    whole = torch.cat([gradient.flatten() for gradient in found])
    norm = torch.linalg.vector_norm(whole)
    parts = (whole * (MAX_GRADIENT_NORM / norm).clamp(max=1)).split([gradient.numel() for gradient in found])
    return [norm, *map(_laid_out_as, parts, parameters)]


def _laid_out_as(gradient: Tensor, parameter: Tensor) -> Tensor:
    """The fused optimiser walks raw memory, so each gradient must have its parameter's type and strides."""
    gradient = gradient.view(parameter.shape)
    if gradient.stride() == parameter.stride() and gradient.dtype == parameter.dtype:
        return gradient
    return torch.empty_like(parameter).copy_(gradient)


def _rate_share(progress: float, steps: int) -> float:
    """Return the share of the peak learning rate: it rises in a straight line, and then falls to zero."""
    return min(1.0, (progress + 1 / steps) / WARM_UP, (1 - progress) / (1 - WARM_UP))


class _AdamW:
    """torch's fused AdamW kernel. Its optimiser classes import the compiler, which costs seconds."""

    def __init__(self, parameters: list[Tensor], weight_decay: float) -> None:
        self.parameters, self.weight_decay = [parameter.detach() for parameter in parameters], weight_decay
        self.means = [torch.zeros_like(parameter) for parameter in parameters]
        self.squares = [torch.zeros_like(parameter) for parameter in parameters]
        self.count = torch.zeros((), device=parameters[0].device)
        dtypes = [parameter.dtype for parameter in parameters]
        # On a GPU, one call of the kernel takes one type.
        self.groups = [[at for at, own in enumerate(dtypes) if own == dtype] for dtype in dict.fromkeys(dtypes)]

    def step(self, gradients: list[Tensor], learning_rate: float) -> None:
        self.count += 1
        for group in self.groups:
            torch._fused_adamw_(
                [self.parameters[at] for at in group],
                [gradients[at] for at in group],
                [self.means[at] for at in group],
                [self.squares[at] for at in group],
                [],
                [self.count] * len(group),
                lr=learning_rate,
                beta1=0.9,
                beta2=0.95,
                weight_decay=self.weight_decay,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
            )
