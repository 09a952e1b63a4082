"""Training outside the grader, by the same code and the same decisions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from resolvent.convergence import Progress, Recipe, Schedule, Settled, held_back, settle
from resolvent.descent import Descent, Ranker, soft_targets
from resolvent.errors import Diverged, UsageError
from resolvent.objectives import OBJECTIVES, ObjectiveName

__all__ = ["Run", "soft_targets", "train", "train_seeds"]

Array = Tensor | np.ndarray


@dataclass(frozen=True)
class Run:
    """One finished training run of one ranker."""

    losses: list[float]  # of each step
    progress: Progress
    tensors: list[Tensor]  # copies of the ranker's parameters and buffers


def train(
    ranker: Ranker,
    parameters: Sequence[Tensor],
    features: Array,
    values: Array,
    mask: Array | None = None,
    *,
    objective: ObjectiveName = "hit",
    recipe: Recipe | None = None,
    group: Array | None = None,
    steps: int | None = None,
    batch: int | None = None,
    learning_rate: float | None = None,
    weight_decay: float | None = None,
    emphasis: float | None = None,
    seed: int = 0,
) -> list[float]:
    """Fit `parameters` in place, and return the loss of each step of the run that they come from.

    `features` is [N, K, F]. `values` [N, K] is each candidate's expected value, higher is better: a chance under
    `hit` and `success`, and minus the cost under `cost`. `ranker(x)`, or `ranker(x, mask)` where there is a mask,
    returns scores or `(scores, penalty)`. Every batch lists its candidates in a new random order.

    With a bed's `recipe`, the ranker is trained as the grader trains a seed: again, longer or at another rate, if it
    has not converged. A module is then left in eval mode. `learning_rate` acts as a manifest's does, and `group` [N]
    names the episodes that depend on one another. To compare several seeds too, as the grader does, use `train_seeds`.

    Without one, there is a single run of `steps` (600) batches of `batch` (128) episodes, at a peak `learning_rate`
    (0.01) and a `weight_decay` (0). An `emphasis` (1) above 1 favours each episode's best candidates.

    Raises `Diverged` if too many steps are not finite, and `UsageError` if the arguments contradict one another or a
    real candidate's value is not finite.
    """
    if recipe is not None:
        if any(setting is not None for setting in (steps, batch, weight_decay, emphasis)):
            raise UsageError("A recipe sets steps, batch, weight_decay and emphasis. Change them in a copy of it.")
        learner = _Learner(ranker, list(parameters), seed)
        settled = _train_by_recipe([learner], features, values, mask, objective, recipe, group, learning_rate)
        return settled.runs[0].losses
    descent = _descent(
        features,
        values,
        mask,
        objective,
        batch=128 if batch is None else batch,
        weight_decay=weight_decay or 0.0,
        emphasis=1.0 if emphasis is None else emphasis,
    )
    schedule = Schedule(600 if steps is None else steps, 1e-2 if learning_rate is None else learning_rate)
    return descent.run(ranker, parameters, schedule, seed)


def train_seeds(
    modules: Mapping[int, nn.Module],
    features: Array,
    values: Array,
    mask: Array | None = None,
    *,
    objective: ObjectiveName,
    recipe: Recipe,
    group: Array | None = None,
    learning_rate: float | None = None,
) -> Settled[Run]:
    """Train several builds of one ranker in place, exactly as the grader does. `modules` maps each seed to its build.

    The result gives the `schedule` that they were trained by, whether it was `capped`, and their `runs`. The other
    arguments and the errors are those of `train`.
    """
    learners = [
        _Learner(module, [each for each in module.parameters() if each.requires_grad], seed)
        for seed, module in modules.items()
    ]
    return _train_by_recipe(learners, features, values, mask, objective, recipe, group, learning_rate)


class _Learner:
    """A ranker that can be trained again and again from its first weights."""

    def __init__(self, ranker: Ranker, parameters: list[Tensor], seed: int) -> None:
        self.ranker, self.parameters, self.seed = ranker, parameters, seed
        self.module = ranker if isinstance(ranker, nn.Module) else nn.Module()  # a function has no modes or buffers
        self.untrained = self._save()

    def run(self, descent: Descent, held: Tensor, recipe: Recipe, schedule: Schedule) -> Run:
        self.load(self.untrained)
        self.module.train()
        losses, progress = descent.checked_run(
            self.ranker, self._in_eval_mode, self.parameters, schedule, self.seed, held, recipe.steps
        )
        return Run(losses, progress, self._save())

    def load(self, tensors: list[Tensor]) -> None:
        for tensor, saved in zip(self._tensors(), tensors, strict=True):
            tensor.detach().copy_(saved)

    def _tensors(self) -> list[Tensor]:
        return [*self.parameters, *self.module.buffers()]

    def _save(self) -> list[Tensor]:
        return [tensor.detach().clone() for tensor in self._tensors()]

    def _in_eval_mode(self, *inputs: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        before = self._save()  # a module may update a buffer even in eval mode
        self.module.eval()
        output = self.ranker(*inputs)
        self.module.train()
        self.load(before)
        return output


def _train_by_recipe(
    learners: list[_Learner],
    features: Array,
    values: Array,
    mask: Array | None,
    objective: ObjectiveName,
    recipe: Recipe,
    group: Array | None,
    learning_rate: float | None,
) -> Settled[Run]:
    descent = _descent(features, values, mask, objective, recipe.batch, recipe.weight_decay, recipe.emphasis)
    if group is not None and len(group) != len(values):
        raise UsageError(f"`group` names {len(group):,} episodes, but there are {len(values):,}.")
    groups = group.cpu().numpy() if isinstance(group, Tensor) else group
    held = torch.from_numpy(held_back(len(values), groups))

    def run_unless_diverged(seed: int, schedule: Schedule) -> Run | None:
        try:
            return learners[seed].run(descent, held, recipe, schedule)
        except (Diverged, torch.linalg.LinAlgError):
            return None

    first = Schedule(recipe.steps, learning_rate or recipe.learning_rate)
    runs = [learner.run(descent, held, recipe, first) for learner in learners]
    settled = settle(recipe, first, runs, lambda wanted: [run_unless_diverged(*each) for each in wanted])
    for learner, run in zip(learners, settled.runs, strict=True):
        learner.load(run.tensors)
        learner.module.eval()
    return settled


def _descent(
    features: Array,
    values: Array,
    mask: Array | None,
    objective: ObjectiveName,
    batch: int,
    weight_decay: float,
    emphasis: float,
) -> Descent:
    descent = Descent(
        features=torch.as_tensor(features),
        values=torch.as_tensor(values),
        mask=None if mask is None else torch.as_tensor(mask),
        objective=objective,
        batch=batch,
        weight_decay=weight_decay,
        emphasis=emphasis,
    )
    _check_episodes(descent)
    return descent


def _check_episodes(descent: Descent) -> None:
    """Refuse what would otherwise train on the wrong labels, or on none, without an error."""
    values, mask, objective = descent.values, descent.mask, descent.objective
    shapes = [list(each.shape) for each in (descent.features, values, mask) if each is not None]
    if not values.numel() or any(shape != shapes[0][:2] for shape in shapes[1:]):
        raise UsageError(f"Expected features [N, K, F], and values and any mask [N, K], not empty, but got {shapes}.")
    real_values = values if mask is None else values[mask]
    if not real_values.isfinite().all():
        raise UsageError("Some values are not finite. Give them a finite value, or hide those candidates with `mask`.")
    if OBJECTIVES[objective].is_chance and (real_values < 0).any():
        raise UsageError(f"Under {objective!r} values are chances, but some are negative. Pass the bed's `objective`.")
