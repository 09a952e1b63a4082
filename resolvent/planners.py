"""Adapters that make a ranker, a rule or a reranker into a planner's cost. Lower is better in all that they return.

A ranker's scores have an order but no unit, while a planner's temperature is tuned to its own costs. So the planner's
own costs are reassigned: the lowest goes to the ranker's first choice, the next to its second, and so on.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from resolvent.errors import UsageError
from resolvent.features import endpoint_features, with_base
from resolvent.operands import working_dtype
from resolvent.ranker import Ranker, caller
from resolvent.reranker import Array, Reranker, as_tensor, like

OfEndpoints = Callable[[Tensor, Tensor], Tensor]  # of predicted [B, K, D] and goal [B, D]


@torch.no_grad()
def ranked_costs(ranker: nn.Module, features: Tensor, base_costs: Tensor) -> Tensor:
    """Return `base_costs` [B, K], reassigned in the order in which `ranker` scores `features` [B, K, F].

    Tied scores go in the order of their base costs. A candidate whose features or base cost are not finite, such as
    a rollout that diverged, is hidden from the ranker and costs +∞. Raises `ValueError` if the shapes are wrong, a set
    has no finite candidate, or the ranker gives NaN.
    """
    if features.ndim != 3 or features.shape[:2] != base_costs.shape or not features.shape[1]:
        raise ValueError(
            f"Expected features [B, K, F] and base costs [B, K] with K ≥ 1, "
            f"not {list(features.shape)} and {list(base_costs.shape)}."
        )
    if not base_costs.is_floating_point():
        base_costs = base_costs.float()
    # A sum is finite only if all its terms are, and takes a tenth of the time of testing each.
    if math.isfinite(features.sum() + base_costs.sum()) or (sound := _finite(features, base_costs)).all():
        return _reassign(base_costs, _scores(ranker, features))
    costs = torch.full_like(base_costs, torch.inf)
    for episode, kept in enumerate(sound):  # one at a time, since a ranker need not take a mask
        if not kept.any():
            raise ValueError(f"No candidate of episode {episode} has finite features and a finite base cost.")
        costs[episode, kept] = ranked_costs(ranker, features[None, episode, kept], base_costs[None, episode, kept])[0]
    return costs


class ModuleReranker(Reranker):
    """A graded ranker behind the two calls of a task. `ranker` maps features [B, K, F] to scores [B, K].

    It is shown the columns of `predicted`, then those of `features`, then the base cost and its rank. A bed whose log
    has those columns as its `features` shows it the same.
    """

    def __init__(self, ranker: nn.Module) -> None:
        self.ranker = ranker

    def costs(
        self, predicted: Any, base_costs: Array, features: Any = None, realised: Callable[[], Any] | None = None
    ) -> Array:
        base = as_tensor(base_costs)
        parts = [as_tensor(part).to(base.device) for part in (predicted, features) if part is not None]
        sets = base.reshape(-1, base.shape[-1])
        shown = with_base(torch.cat(parts, -1).reshape(*sets.shape, -1), _without_nan(sets.float()))
        return like(ranked_costs(self.ranker, shown, sets).view(base.shape), base_costs)


@torch.no_grad()
def endpoint_costs(
    ranker: nn.Module | Reranker,
    predicted: Tensor,
    goal: Tensor | None,
    base_costs: Tensor | None = None,
    *,
    features: OfEndpoints | None = None,
) -> Tensor:
    """Return costs [B, K] from `predicted` [B, K, D] and `goal` [B, D] or [D]. The default base cost is the distance.

    `features` makes what `ranker` is shown. By default a module is shown `endpoint_features`, and a `Reranker` is shown
    `predicted`, in which case `base_costs` make the goal needless. Raises `ValueError` as `ranked_costs` does.
    """
    takes_goal = getattr(ranker, "takes_goal", False)  # it was fitted to a log of endpoints
    if isinstance(ranker, Reranker) and features is None and base_costs is not None and not takes_goal:
        return ranker.costs(predicted, base_costs)
    goal = _goal_of_each(predicted, goal)
    widened = _without_nan(predicted.to(goal.dtype))
    if base_costs is None:
        base_costs = (widened - goal[:, None]).norm(dim=2)
    if isinstance(ranker, Reranker):
        if takes_goal and features is None:
            return ranker.costs(predicted, base_costs, goal)
        return ranker.costs(features(widened, goal) if features else predicted, base_costs)
    return ranked_costs(ranker, (features or endpoint_features)(widened, goal), base_costs)


def last_state(states: Tensor) -> Tensor:
    return states[:, :, -1]


@dataclass(eq=False)
class MppiCost:
    """A `terminal_state_cost` for pytorch-mppi. Set `goal` [D] again whenever it moves.

    `endpoint` takes states [M, K, T, nx] to [M, K, D]. `base_cost` is the `terminal_state_cost` that this one replaces,
    and by default the distance. Each of the M rollout samples is ranked as one set, and MPPI averages their costs.
    `ranker`, `goal` and `features` are as in `endpoint_costs`.
    """

    ranker: nn.Module | Reranker
    goal: Tensor | None = None
    _: KW_ONLY
    base_cost: Callable[[Tensor, Tensor], Tensor] | None = None
    endpoint: Callable[[Tensor], Tensor] = last_state
    features: OfEndpoints | None = None

    def __call__(self, states: Tensor, actions: Tensor) -> Tensor:
        if states.ndim != 4:
            raise ValueError(f"Expected states [M, K, T, nx], as pytorch-mppi gives them, not {list(states.shape)}.")
        base = None if self.base_cost is None else self.base_cost(states, actions)
        if base is not None and base.shape == states.shape[1:2]:  # MPPI takes [K] too
            base = base.expand(states.shape[:2])
        return endpoint_costs(self.ranker, self.endpoint(states), self.goal, base, features=self.features)


def last_embeddings(info: dict[str, Any]) -> tuple[Tensor, Tensor]:
    """Return the predicted end [B, K, D] and the goal [B, D] that stable-worldmodel's LeWM and PLDM leave in `info`."""
    if missing := {"predicted_emb", "goal_emb"} - info.keys():
        raise ValueError(
            f"The model left no {' or '.join(sorted(missing))} in info, which holds {', '.join(map(str, info))}. "
            "Pass `endpoints`: a function from info to predicted [B, K, D] and goal [B, D]."
        )
    goal = info["goal_emb"][..., -1, :]  # [B, D], or [B, K, D] where the solver has repeated it
    return info["predicted_emb"][..., -1, :], goal[:, 0] if goal.ndim == 3 else goal


class SolverCost:
    """Takes the place of `model` in stable-worldmodel's sampling solvers. The model's own cost is the base cost.

    `model` is whatever the solver was given before, and so has `get_cost`. `endpoints` reads predicted [B, K, D] and
    goal [B, D] from `info`, after `get_cost` has run on it. `ranker` and `features` are as in `endpoint_costs`.
    Raises `UsageError` if `model` has no `get_cost`.
    """

    def __init__(
        self,
        model: Any,
        ranker: nn.Module | Reranker,
        *,
        endpoints: Callable[[dict[str, Any]], tuple[Tensor, Tensor]] = last_embeddings,
        features: OfEndpoints | None = None,
    ) -> None:
        if not hasattr(model, "get_cost"):
            raise UsageError(
                f"{type(model).__name__} has no get_cost. Pass what you would give the solver: after stable-worldmodel "
                "0.1.1, that is the model in its evaluator, such as ShootingCostEvaluator(model, GoalMSE())."
            )
        self.model, self.ranker, self.endpoints, self.features = model, ranker, endpoints, features
        # Solvers take their dtype from `parameters`, and start from the model's actor if it has one.
        for name in ("parameters", "criterion", "get_action"):
            if hasattr(model, name):
                setattr(self, name, getattr(model, name))

    def get_cost(self, info_dict: dict[str, Any], action_candidates: Tensor) -> Tensor:
        """Return the costs [B, K] of `action_candidates` [B, K, horizon, action]."""
        if action_candidates.requires_grad and torch.is_grad_enabled():
            raise ValueError("A ranking has no gradient. Use a solver that samples, such as CEM, iCEM or MPPI.")
        with torch.no_grad():
            base = self.model.get_cost(info_dict, action_candidates)
            return endpoint_costs(self.ranker, *self.endpoints(info_dict), base, features=self.features)


def _finite(features: Tensor, base_costs: Tensor) -> Tensor:
    return base_costs.isfinite() & features.isfinite().all(2)


def _without_nan(values: Tensor) -> Tensor:
    """NaN has no place in an order, and would upset the other candidates' ranks."""
    return values.nan_to_num(torch.inf, torch.inf, -torch.inf)


def _goal_of_each(predicted: Tensor, goal: Tensor | None) -> Tensor:
    if goal is None:
        raise ValueError("A goal is needed, unless a reranker is given base costs and no `features`.")
    goal = torch.as_tensor(goal, dtype=working_dtype(predicted), device=predicted.device)
    if predicted.ndim != 3 or goal.shape not in (predicted.shape[2:], predicted.shape[::2]):
        raise ValueError(
            f"Expected predicted endpoints [B, K, D] and a goal [B, D] or [D], "
            f"not {list(predicted.shape)} and {list(goal.shape)}."
        )
    return goal.expand(predicted.shape[::2])


def _scores(ranker: nn.Module, features: Tensor) -> Tensor:
    name, shape = type(ranker).__name__, list(features.shape)
    weights = (tensor for tensor in chain(ranker.parameters(), ranker.buffers()) if tensor.is_floating_point())
    if (weight := next(weights, None)) is None:
        weight = features.new_empty(0, dtype=torch.float32)  # as in grading
    # The library's heads widen half-precision weights themselves, and want their features whole.
    x = features.to(weight.device, working_dtype(weight) if isinstance(ranker, Ranker) else weight.dtype)
    with _evaluating(ranker):
        try:
            if type(ranker).forward is Ranker.forward:  # it needs no mask, and is quicker without one
                output = ranker(x)
            else:
                output = caller(ranker)[0](x, x.new_ones(x.shape[:2], dtype=torch.bool))
        except Exception as error:
            error.add_note(f"{name} was given features {shape}. It must take any K, and these features.")
            raise
    scores = output[0] if isinstance(output, tuple | list) else output
    if list(scores.shape) != shape[:2]:
        raise ValueError(f"{name} must give scores {shape[:2]} for features {shape}, not {list(scores.shape)}.")
    if scores.isnan().any():
        raise ValueError(f"{name} gave NaN scores for finite features.")
    return scores.to(features.device)


@contextmanager
def _evaluating(ranker: nn.Module) -> Iterator[None]:
    """Put `ranker` in eval mode for this call alone, since its author may be training the same module."""
    training = [module for module in ranker.modules() if module.training]
    if training:
        ranker.eval()
    try:
        yield
    finally:
        for module in training:
            module.training = True


def _reassign(base_costs: Tensor, scores: Tensor) -> Tensor:
    ascending, nearest_first = base_costs.sort(dim=1, stable=True)
    best_first = nearest_first.gather(1, scores.gather(1, nearest_first).argsort(dim=1, descending=True, stable=True))
    return torch.empty_like(base_costs).scatter_(1, best_first, _without_ties(ascending))


def _without_ties(ascending: Tensor) -> Tensor:
    """Separate equal costs in their last digits. Zeros within a goal region, say, would hide the ranker's order."""
    steps = ascending.diff(dim=1)
    if steps.all():
        return ascending
    tied = (steps == 0).any(1, keepdim=True)
    precision = torch.finfo(working_dtype(ascending))
    wide = ascending.to(working_dtype(ascending))
    step = (2 * precision.eps * wide.abs()).clamp_min(precision.tiny)
    parted = wide + step * torch.arange(wide.shape[1], device=wide.device)
    return parted.to(ascending.dtype).where(tied, ascending)
