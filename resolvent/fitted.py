"""The reranker that `fit` learns from a log: a weighted sum of boosted trees and networks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from resolvent.errors import UsageError
from resolvent.features import with_base
from resolvent.heads import DeepSets, LowRankResolvent, Pointwise, SetTransformer
from resolvent.operands import drop_rows
from resolvent.reranker import Array, Reranker, as_tensor, encode, like
from resolvent.trees import Trees

HEADS = {"pointwise": Pointwise, "deepsets": DeepSets, "set-transformer": SetTransformer, "low-rank": LowRankResolvent}
WIDTH = 48
SQUASH = 3.0  # scaled features pass almost unchanged up to this size, and grow as a logarithm beyond it


def scaled(x: Tensor, mask: Tensor, centre: Tensor, scale: Tensor) -> Tensor:
    """Return what a `Network` takes: `x` [B, K, F] on a common scale, with its outliers drawn in and padding 0."""
    return drop_rows(SQUASH * ((x - centre) / (SQUASH * scale)).asinh(), mask)


class Network(nn.Module):
    """A line in the scaled features plus one of `HEADS`, or the line alone if `kind` is "linear"."""

    def __init__(self, kind: str, features: int) -> None:
        super().__init__()
        self.kind, self.line = kind, nn.Linear(features, 1, bias=False)
        self.head = None if kind == "linear" else HEADS[kind](features * (1 if kind == "pointwise" else 2), WIDTH)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        scores = self.line(x).squeeze(-1)
        if self.head is None:
            return scores
        if self.kind != "pointwise":
            x = torch.cat([x, x - x.sum(1, keepdim=True) / mask.sum(1).clamp_min(1)[:, None, None]], 2)
        return scores + self.head(x, mask).where(mask, 0)


@dataclass(eq=False)
class FittedReranker(Reranker):
    """Scores candidates from their features and base costs, on the CPU."""

    feature_names: list[str]
    has_base: bool  # the log had base scores; if not, the planner's costs play no part in the order
    takes_goal: bool  # the features are each predicted end less the goal, and then the goal
    shares: dict[str, float]  # the share of each kind of model in the blend
    trees: Trees = field(repr=False)
    networks: list[tuple[float, Network]] = field(repr=False)  # with their weights
    centre: Tensor = field(repr=False)  # [F + 2], for `scaled`
    scale: Tensor = field(repr=False)
    validation: Any = field(default=None, repr=False)  # how each model did, as an `Evaluation`. It is not saved

    @torch.no_grad()
    def scores(self, features: Any, base_scores: Any = None, mask: Any = None, names: Sequence[str] = ()) -> np.ndarray:
        """Return scores [B, K], higher is better, for a log's `features` [B, K, F], `base_scores` and `mask` [B, K].

        With their `names`, the features may be in any order. Raises `UsageError` if they are not this reranker's.
        """
        own = as_tensor(features).cpu()
        if own.ndim != 3 or own.shape[2] != len(self.feature_names):
            raise UsageError(f"This reranker takes features [B, K, {len(self.feature_names)}], not {list(own.shape)}.")
        if names and list(names) != self.feature_names:
            if missing := [name for name in self.feature_names if name not in names]:
                raise UsageError(f"This reranker needs features that the log lacks: {missing!r:.200}.")
            own = own[..., [names.index(name) for name in self.feature_names]]
        if self.has_base and base_scores is None:
            raise UsageError("This reranker was fitted with base scores, and needs them.")
        real = torch.ones(own.shape[:2], dtype=torch.bool) if mask is None else as_tensor(mask).cpu().bool()
        base = as_tensor(base_scores).cpu().double() if self.has_base else torch.zeros(own.shape[:2])
        with torch.autocast("cpu", enabled=False):
            x = with_base(own, base, real)
            total, shown = self.trees(x.numpy(), real.numpy()), scaled(x, real, self.centre, self.scale)
            for weight, network in self.networks:
                total += weight * network(shown, real).numpy()
        return total

    def costs(
        self, predicted: Any, base_costs: Array, features: Any = None, realised: Callable[[], Any] | None = None
    ) -> Array:
        """Return `base_costs`, reassigned in this reranker's order; or minus its scores, where they are all equal.

        The log's features are those of `predicted` and then of `features`, or of `features` alone if they are all
        there. If the log had only endpoints, give the goal [D] as `features`. A candidate that is not finite costs +∞.
        """
        base = as_tensor(base_costs).cpu()
        shown = self._shown(*(None if each is None else as_tensor(each).cpu() for each in (predicted, features)))
        if shown.shape[:-1] != base.shape or not base.numel():
            raise UsageError(f"There are base costs {list(base.shape)} for the features {list(shown.shape)}.")
        sets, shown = base.double().reshape(-1, base.shape[-1]), shown.reshape(-1, *shown.shape[-2:])
        sound = sets.isfinite() & shown.isfinite().all(2)
        sets = sets.where(sound, torch.inf)
        scores = torch.from_numpy(self.scores(shown, sets, sound)).where(sound, -torch.inf)
        rising, by_base = sets.sort(stable=True)
        order = by_base.gather(1, scores.gather(1, by_base).argsort(dim=1, descending=True, stable=True))
        are_equal = ((sets == rising[:, :1]) | ~sound).all(1, keepdim=True)
        costs = torch.where(are_equal, -scores, torch.empty_like(sets).scatter(1, order, rising))
        return like(costs.view(base.shape), base_costs)

    def to_bytes(self) -> bytes:
        tensors = {"centre": self.centre, "scale": self.scale}
        tensors |= {f"trees.{name}": torch.from_numpy(array) for name, array in vars(self.trees).items()}
        for at, (_, network) in enumerate(self.networks):
            tensors |= network.state_dict(prefix=f"networks.{at}.")
        about = {name: getattr(self, name) for name in ("feature_names", "has_base", "takes_goal", "shares")}
        return encode(tensors, kind="fitted", networks=[[weight, each.kind] for weight, each in self.networks], **about)

    @classmethod
    def from_file(cls, about: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Self:
        """Rebuild what `to_bytes` wrote. Raises `LookupError`, `TypeError` or `ValueError` if it is damaged."""
        names, networks = list(map(str, about["feature_names"])), []
        trees = Trees(*(tensors[f"trees.{each.name}"].numpy() for each in fields(Trees)))
        width, centre, scale = len(names) + 2, tensors["centre"].float(), tensors["scale"].float()
        if {centre.shape, scale.shape} != {(width,)} or ((trees.columns < 0) | (trees.columns >= 3 * width)).any():
            raise ValueError("its tensors do not fit its features")
        for at, (weight, kind) in enumerate(about["networks"]):
            with torch.device("meta"):  # which draws none of the caller's random numbers
                network = Network(kind, width)
            state = {name: tensors[f"networks.{at}.{name}"].float() for name in network.state_dict()}
            if any(state[name].shape != each.shape for name, each in network.state_dict().items()):
                raise ValueError("its networks do not fit its features")
            network.load_state_dict(state, assign=True)
            networks.append((float(weight), network.eval()))
        return cls(names, about["has_base"], about["takes_goal"], about["shares"], trees, networks, centre, scale)

    def _shown(self, predicted: Tensor | None, features: Tensor | None) -> Tensor:
        count = len(self.feature_names)
        if features is not None and features.shape[-1:] == (count,):
            return features
        parts = [each for each in (predicted, features) if each is not None and each.ndim]
        if self.takes_goal and len(parts) == 2 and parts[0].shape[-1] == parts[1].shape[-1]:
            goal = parts[1] if parts[1].ndim >= parts[0].ndim else parts[1].unsqueeze(-2)
            parts = list(torch.broadcast_tensors(parts[0] - goal, goal))
        if sum(each.shape[-1] for each in parts) != count or len({each.shape[:-1] for each in parts}) > 1:
            wanted = f"predicted ends [K, {count // 2}], and the goal as `features`"
            wanted = wanted if self.takes_goal else f"{count} features a candidate: {self.feature_names!r:.200}"
            raise UsageError(f"This reranker takes {wanted}. It was given {[list(each.shape) for each in parts]}.")
        return torch.cat(parts, -1)
