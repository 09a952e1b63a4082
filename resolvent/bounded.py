"""D-JEPA's bounded operator (Liu et al., arXiv 2609.24749): a learned correction of at most ε to a base rank."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from resolvent.layers import LayerNorm, Linear, TransformerLayer
from resolvent.operands import check_count, check_scores, chosen_first, fill_masked, full_precision, working_dtype
from resolvent.ranker import Ranker

BOTTLENECK = 8
TEMPERATURE = 0.05
MARGIN = 0.02
SHORTLIST = 16
PAIR_WEIGHT = 0.25
CORRECTION_WEIGHT = 0.1


class BoundedOperator(Ranker):
    """Scores −(b + δ), where b is a base cost, lower being better, and |δ| ≤ ε. Untrained, δ = 0.

    By default b = rank/(K − 1) of the norm of x, or of the feature `base_column`. D-JEPA fuses two such ranks, which
    `base_column={0: 0.42, 1: 0.58}` does. If a column holds the fused score already, `rank_base=False` takes it as it
    stands. The published width is 64.
    """

    def __init__(
        self,
        features: int,
        width: int = 32,
        *,
        epsilon: float = 0.2,
        base_column: int | Mapping[int, float] | None = None,
        rank_base: bool = True,
        heads: int = 4,
        layers: int = 2,
    ) -> None:
        super().__init__(features)
        check_count("width", width)
        check_count("layers", layers)
        self.epsilon = _checked_epsilon(epsilon)
        self.rank_base = rank_base
        self.base_column: int | dict[int, float] | None = None
        if isinstance(base_column, Mapping):
            if not base_column or not all(map(math.isfinite, base_column.values())):
                raise ValueError(f"base_column must give a finite weight to at least one column, not {base_column}.")
            self.base_column = {self.check_column("base_column", at): weight for at, weight in base_column.items()}
        elif base_column is not None:
            self.base_column = self.check_column("base_column", base_column)
        self.encode = nn.Sequential(Linear(features, width), LayerNorm(width), nn.GELU())
        self.layers = nn.ModuleList(TransformerLayer(width, heads) for _ in range(layers))
        self.down, self.up = Linear(width, BOTTLENECK, bias=False), Linear(BOTTLENECK, 1, bias=False)
        nn.init.zeros_(self.up.weight)

    def score(self, x: Tensor, mask: Tensor | None) -> Tensor:
        return -(self._base(x, mask) + self._correction(x, mask))

    def parts(self, x: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return b and δ, for the loss, the gate and `saturation`. Each is [B, K], and 0 where masked."""
        x, mask = self.prepare(x, mask)
        with full_precision(x):
            return self._base(x, mask), fill_masked(self._correction(x, mask), mask, 0)

    def _base(self, x: Tensor, mask: Tensor | None) -> Tensor:
        def base(cost: Tensor) -> Tensor:
            return scaled_rank(cost, mask) if self.rank_base else fill_masked(cost.detach(), mask, 0)

        if isinstance(self.base_column, dict):
            return torch.stack([weight * base(x[..., at]) for at, weight in self.base_column.items()]).sum(0)
        return base(x.norm(dim=-1) if self.base_column is None else x[..., self.base_column])

    def _correction(self, x: Tensor, mask: Tensor | None) -> Tensor:
        h = self.encode(x)
        for layer in self.layers:
            h = layer(h, mask)
        return self.epsilon * self.up(self.down(h).tanh()).tanh().squeeze(-1)


def scaled_rank(cost: Tensor, mask: Tensor | None = None) -> Tensor:
    """Return each real candidate's rank by `cost` [..., K], from 0 for the lowest to 1. Equal costs rank equally."""
    check_scores(cost, mask, "cost")
    cost = fill_masked(cost.detach().to(working_dtype(cost)), mask, torch.inf).contiguous()
    rank = torch.searchsorted(cost.sort(-1).values, cost).to(cost.dtype)
    last = max(cost.shape[-1] - 1, 1) if mask is None else (mask.sum(-1, keepdim=True) - 1).clamp_min(1)
    return fill_masked(rank / last, mask, 0)


def within_reach(base: Tensor, epsilon: float, mask: Tensor | None = None) -> Tensor:
    """Return which candidates [..., K] a correction of at most ε could make the pick: those within 2ε of the best."""
    check_scores(base, mask, "base")
    base = fill_masked(base.to(working_dtype(base)), mask, torch.inf)
    epsilon = _checked_epsilon(epsilon)
    # Rounded as b + δ is, so that a candidate on the very edge counts.
    reached = base - epsilon <= base.amin(-1, keepdim=True) + epsilon
    return reached if mask is None else reached & mask


def saturation(correction: Tensor, epsilon: float, mask: Tensor | None = None) -> Tensor:
    """Return the mean share of its bound ε that a correction uses. Near 1, the operator has stopped learning."""
    check_scores(correction, mask, "correction")
    return _mean(correction.to(working_dtype(correction)).abs() / _checked_epsilon(epsilon), mask)


def gated_pick(base: Tensor, correction: Tensor, threshold: float, mask: Tensor | None = None) -> Tensor:
    """Return each pick [...]: the corrected one if it lowers the least cost by over `threshold`, or the base one."""
    base_pick, pick, advantage = _picks(base, correction, mask)
    return pick.where(advantage > threshold, base_pick)


def calibrate_gate(base: Tensor, correction: Tensor, value: Tensor, mask: Tensor | None = None) -> float:
    """Return the threshold whose gated picks have the highest total `value` [..., K] on these held-out episodes.

    As in D-JEPA, it lies midway between two episodes' advantages, and of equally good thresholds it is the lowest,
    which overrules the base most often. ∞ means never, and −∞ always.
    """
    _check_alike(base, value=value)
    base_pick, pick, advantage = _picks(base, correction, mask)
    value = fill_masked(value.to(working_dtype(value)), mask, 0)
    benefit = (value.gather(-1, pick[..., None]) - value.gather(-1, base_pick[..., None])).flatten()
    advantage, order = advantage.detach().flatten().sort(descending=True)
    # Threshold i lies between above[i] and below[i], and overrules the i episodes with the greatest advantage.
    above, below = functional.pad(advantage, (1, 0), value=math.inf), functional.pad(advantage, (0, 1), value=-math.inf)
    totals = functional.pad(benefit[order].cumsum(0), (1, 0)).where(above > below, -math.inf)
    best = len(totals) - 1 - int(totals.flip(0).argmax())
    if best == 0:
        return math.inf
    midpoint = (above[best] + below[best]) / 2
    return (midpoint if midpoint < above[best] else below[best]).item()  # two neighbouring floats have no midpoint


def bounded_loss(base: Tensor, correction: Tensor, success: Tensor, mask: Tensor | None = None) -> Tensor:
    """Return D-JEPA's loss, from the base cost b, the correction δ and which candidates succeeded, each [..., K].

    Minus the log of the softmax mass on successes, plus a margin between successes and failures among the 16
    lowest costs, plus 0.1 δ². A term is averaged over the episodes that have the candidates it needs.
    """
    check_scores(base, mask, "base")
    _check_alike(base, correction=correction, success=success)
    if success.dtype != torch.bool:
        raise TypeError(f"success must be boolean, not {success.dtype}.")
    live = torch.ones_like(success) if mask is None else mask.expand_as(success)
    correction = correction.to(working_dtype(base, correction)).where(live, 0)
    cost = base.where(live, 0) + correction
    won, lost = success & live, ~success & live

    logits, nothing = -cost / TEMPERATURE, torch.finfo(cost.dtype).min / 2
    missed = logits.where(live, nothing).logsumexp(-1) - logits.where(won, nothing).logsumexp(-1)

    lowest = cost.where(live, torch.inf).topk(min(SHORTLIST, cost.shape[-1]), largest=False).indices
    shortlist = torch.zeros_like(live).scatter(-1, lowest, True)
    has_both = (won & shortlist).any(-1, keepdim=True) & (lost & shortlist).any(-1, keepdim=True)
    compared = shortlist | ~has_both
    successes, failures = won & compared, lost & compared
    rows, columns = chosen_first(successes), chosen_first(failures)
    pairs = successes.gather(-1, rows)[..., None] & failures.gather(-1, columns)[..., None, :]
    excess = cost.gather(-1, rows)[..., None] - cost.gather(-1, columns)[..., None, :]  # [..., success, failure]
    violation = functional.softplus((MARGIN + excess) / TEMPERATURE)
    counts = pairs.sum((-2, -1))
    margin = violation.where(pairs, 0).sum((-2, -1)) / counts.clamp_min(1)

    size = _mean(correction.square(), live)
    return _mean(missed, won.any(-1)) + PAIR_WEIGHT * _mean(margin, counts > 0) + CORRECTION_WEIGHT * size


def _picks(base: Tensor, correction: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    check_scores(base, mask, "base")
    _check_alike(base, correction=correction)
    base = base.to(working_dtype(base, correction))
    before, after = (fill_masked(cost, mask, torch.finfo(base.dtype).max).min(-1) for cost in (base, base + correction))
    return before.indices, after.indices, before.values - after.values


def _mean(values: Tensor, counted: Tensor | None) -> Tensor:
    if counted is None:
        return values.mean()
    return values.where(counted, 0).sum() / counted.expand_as(values).sum().clamp_min(1)


def _check_alike(base: Tensor, **others: Tensor) -> None:
    for name, other in others.items():
        if other.shape != base.shape:
            raise ValueError(f"{name} has shape {list(other.shape)}, but base has shape {list(base.shape)}.")


def _checked_epsilon(epsilon: float) -> float:
    if not 0 < epsilon < math.inf:
        raise ValueError(f"epsilon must be positive and finite, not {epsilon}.")
    return epsilon
