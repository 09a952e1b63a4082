"""Races: pick the candidate most likely to succeed, on far fewer rollouts than a full ensemble takes.

Each race takes a rollout function and one linearisation of every candidate:

- `rollout(episode [M], candidate [M], noise [M, D])` says whether each of M rollouts succeeds, as booleans [M].
  `noise` is standard normal; the function scales it to its own uncertainty.
- `margin` [N, K] is how far inside success the rollout with no noise ends, such as the radius minus the distance.
- `gradient` [N, K, D] is the margin's derivative in the noise. Where there is no linearisation, both are zero.

A *member* is one rollout of one candidate, as in an ensemble. Each race returns a `Raced`. It raises `ValueError` for
wrong shapes, values that are not finite, or an episode with no real candidate.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.special import ndtr, ndtri

from resolvent.operands import check_count, check_scores, drop_rows, fill_masked, working_dtype

Rollout = Callable[[Tensor, Tensor, Tensor], Tensor]
Noise = Callable[[Tensor, Tensor, Tensor], Tensor]  # episode, candidate and member, each [M] -> [M, D]

ROWS_PER_CALL = 2**16
FIRST_MEMBERS = 4
SOBOL_BITS = torch.quasirandom.SobolEngine.MAXBIT

# The prior of `race`, fitted on the torus. A linearisation that blurs over everything says that a candidate is
# much like any other; a sharp one says where the candidate is, but is sometimes far wrong.
BLURRED_ODDS = 0.5
BLURRED_WEIGHT, SHARP_WEIGHT = 14.0, 4.0  # in members
HALF_SHARP = 0.5  # the margin, in spreads, at which a linearisation is half way between the two


@dataclass(frozen=True)
class Raced:
    """The result of a race over N episodes."""

    pick: Tensor  # [N]
    chances: Tensor  # [N, K], estimated; rough for a candidate that was dropped early, and 0 for a masked one
    rollouts: Tensor  # [N, K], the rows that `rollout` was given


@torch.no_grad()
def race(
    rollout: Rollout,
    margin: Tensor,
    gradient: Tensor,
    mask: Tensor | None = None,
    *,
    price: float = 1e-7,
    slack: float = 0.015,
    most: int = 256,
    seed: int = 0,
) -> Raced:
    """Keep rolling a candidate out while each rollout is expected to add more than `price` to the pick's chance.

    Gains under `slack` count for nothing, and no candidate gets more than `most` rollouts.
    """
    _check_amounts(price=price, slack=slack)
    check_count("most", most)
    field = _Field(rollout, margin, gradient, mask)
    noise = _aligned_sobol(field.gradient, most, seed)
    prior, weight, power = _prior(field.standard_margin)
    while True:
        members = field.members.to(prior.dtype)
        evidence = members**power
        chances = (weight * prior + evidence * field.successes / members.clamp(min=1)) / (weight + evidence)
        variance = chances * (1 - chances) / (weight + evidence + 1)
        gap = _gap_to_best_rival(fill_masked(chances, field.real, -torch.inf)) + slack
        # A quarter more each time, in powers of two: those are the counts at which Sobol points are even.
        step = (members / 4).log2().floor().exp2().clamp(min=FIRST_MEMBERS).minimum(most - members)
        worthwhile = torch.zeros_like(field.real)
        for more in (step, 4 * step):  # one step alone may be too short to change the pick
            gained = (members + more) ** power - evidence
            movement = (variance * gained / (gained + weight + evidence)).sqrt()
            worthwhile |= _expected_excess(movement, gap) > price * more
        if not field.run(step.long() * worthwhile, noise):
            return field.result(chances)


@torch.no_grad()
def bernstein_race(
    rollout: Rollout,
    margin: Tensor,
    gradient: Tensor,
    mask: Tensor | None = None,
    *,
    batch: int = 8,
    constant: float = 1.5,
    slack: float = 0.05,
    most: int = 256,
    seed: int = 0,
) -> Raced:
    """The published race: add members in batches, and drop whoever cannot beat the leader by `slack`."""
    _check_amounts(constant=constant, slack=slack)
    check_count("batch", batch)
    check_count("most", most)
    field = _Field(rollout, margin, gradient, mask)
    noise, alive, chances = _independent(field.gradient, seed), field.real, field.from_lin1()
    while field.run((most - field.members).clamp(max=batch) * (alive & (alive.sum(1, keepdim=True) > 1)), noise):
        chances, count = field.from_lin1(), field.members + 1
        radius = constant * ((chances * (1 - chances) / count).sqrt() + 1 / count)
        leader = fill_masked(chances, alive, -1).argmax(1, keepdim=True)
        alive = (alive & (chances + radius > (chances - radius).gather(1, leader) + slack)).scatter(1, leader, True)
    return field.result(chances, alive)


@torch.no_grad()
def budget_race(
    rollout: Rollout, margin: Tensor, gradient: Tensor, mask: Tensor | None = None, *, budget: int, seed: int = 0
) -> Raced:
    """The fixed-budget race: at most `budget` rollouts an episode, in equal rounds that each drop the worse half."""
    check_count("budget", budget, least=0)
    field = _Field(rollout, margin, gradient, mask)
    noise, alive = _independent(field.gradient, seed), field.real

    def best(count: Tensor) -> Tensor:
        places = fill_masked(field.from_lin1(), alive, -1).argsort(dim=1, descending=True, stable=True).argsort(1)
        return alive & (places < count)

    for _ in range(math.ceil(math.log2(margin.shape[1]))):
        count = alive.sum(1, keepdim=True)
        rounds = count.double().log2().ceil().long()
        share = (budget - field.members.sum(1, keepdim=True)) // rounds.clamp(min=1) * (rounds > 0)
        field.run((share // count).clamp(min=1) * best(share), noise)  # too small a share goes to the best alone
        alive = best((count + 1) // 2)
    return field.result(field.from_lin1(), alive)


class _Field:
    """The candidates and their tallies. Every rollout is made, and counted, in `run`."""

    def __init__(self, rollout: Rollout, margin: Tensor, gradient: Tensor, mask: Tensor | None) -> None:
        check_scores(margin, mask, "margin")
        if margin.ndim != 2 or gradient.shape[:-1] != margin.shape or gradient.shape[-1] < 1:
            shapes = f"{list(margin.shape)} and {list(gradient.shape)}"
            raise ValueError(f"margin must be [N, K] and gradient [N, K, D] with D ≥ 1, not {shapes}.")
        self.rollout, dtype = rollout, working_dtype(margin, gradient)
        self.real = torch.ones_like(margin, dtype=torch.bool) if mask is None else mask.expand_as(margin)
        margin, self.gradient = fill_masked(margin.to(dtype), self.real, 0), drop_rows(gradient.to(dtype), self.real)
        if not (margin.isfinite().all() and self.gradient.isfinite().all()):
            raise ValueError("margin or gradient is not finite. Give zeros for both where there is no linearisation.")
        if not self.real.any(1).all():
            raise ValueError("An episode has no real candidate, so there is nothing to pick.")
        self.standard_margin = margin / self.gradient.norm(dim=-1)  # NaN where there is no linearisation
        self.members, self.successes = torch.zeros((2, *margin.shape), dtype=torch.long, device=margin.device)

    def run(self, more: Tensor, noise: Noise) -> bool:
        """Give each real candidate `more` [N, K] members, and say whether there were any."""
        more = (more * self.real).flatten()
        ends, first = more.cumsum(0), self.members.flatten().clone()
        total = int(more.sum())
        for start in range(0, total, ROWS_PER_CALL):
            rows = torch.arange(start, min(start + ROWS_PER_CALL, total), device=more.device)
            slot = torch.searchsorted(ends, rows, right=True)
            episode, candidate = slot // self.real.shape[1], slot % self.real.shape[1]
            member = first[slot] + rows - (ends[slot] - more[slot])
            success = torch.as_tensor(self.rollout(episode, candidate, noise(episode, candidate, member)))
            if success.dtype != torch.bool or success.shape != rows.shape:
                found = f"{success.dtype} of shape {list(success.shape)}"
                raise ValueError(f"rollout must return one boolean for each of its {len(rows)} rows, not {found}.")
            self.successes.view(-1).index_add_(0, slot, success.to(slot))
            self.members.view(-1).index_add_(0, slot, torch.ones_like(slot))
        return total > 0

    def from_lin1(self) -> Tensor:
        """Return the share of successes, with LIN1 counted as one member."""
        return (self.successes + ndtr(self.standard_margin.nan_to_num())) / (self.members + 1)

    def result(self, chances: Tensor, alive: Tensor | None = None) -> Raced:
        pick = fill_masked(chances, self.real if alive is None else alive, -1).argmax(1)
        return Raced(pick, fill_masked(chances, self.real, 0), self.members)


def _prior(standard_margin: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return a Beta prior's mean and weight, and the power p such that n members are worth nᵖ independent ones.

    The mean has Cauchy's tails in place of LIN1's, since a linearisation fails more often than it foresees.
    """
    unknown, margin = standard_margin.isnan(), standard_margin.nan_to_num().clamp(-1e4, 1e4)
    chance, sharpness = 0.5 + margin.atan() / math.pi, margin.abs() / (margin.abs() + HALF_SHARP)
    mean = BLURRED_ODDS * chance / (BLURRED_ODDS * chance + 1 - chance)
    weight = BLURRED_WEIGHT + (SHARP_WEIGHT - BLURRED_WEIGHT) * sharpness
    return mean.masked_fill(unknown, 0.5), weight.masked_fill(unknown, 2), 1 + sharpness / 2


def _gap_to_best_rival(chances: Tensor) -> Tensor:
    best, second = torch.nn.functional.pad(chances, (0, 1), value=-torch.inf).topk(2).values.split(1, 1)
    return (best - chances).where(chances < best, best - second)


def _expected_excess(spread: Tensor, gap: Tensor) -> Tensor:
    """Return E max(X − gap, 0) for X ~ N(0, spread²). Where nothing can change it is NaN, which exceeds no price."""
    distance = gap / spread
    return spread * (-distance.square() / 2).exp() / math.sqrt(2 * math.pi) - gap * ndtr(-distance)


def _independent(gradient: Tensor, seed: int) -> Noise:
    generator = torch.Generator().manual_seed(seed)
    return lambda episode, *_: torch.randn(len(episode), gradient.shape[-1], generator=generator).to(gradient)


def _aligned_sobol(gradient: Tensor, members: int, seed: int) -> Noise:
    """Make noise from Sobol points, reflected so that their most even coordinate lies along each gradient."""
    episodes, _, dimensions = gradient.shape
    generator = torch.Generator().manual_seed(seed)
    points = torch.quasirandom.SobolEngine(dimensions, scramble=True, seed=seed).draw(members, dtype=torch.float64)
    digits = (points * 2**SOBOL_BITS).long().to(gradient.device)
    flips = torch.randint(2**SOBOL_BITS, (episodes, dimensions), generator=generator).to(digits)  # keep them even
    mirrors = torch.nn.functional.normalize(gradient, dim=-1, eps=torch.finfo(gradient.dtype).tiny)
    mirrors[..., 0] += torch.ones_like(mirrors[..., 0]).copysign(mirrors[..., 0])
    mirrors = torch.nn.functional.normalize(mirrors, dim=-1)

    def noise(episode: Tensor, candidate: Tensor, member: Tensor) -> Tensor:
        uniform = ((digits[member] ^ flips[episode]).to(gradient) + 0.5) / 2**SOBOL_BITS
        normal, mirror = ndtri(uniform.clamp(max=1 - 2**-24)), mirrors[episode, candidate]
        return normal - 2 * mirror * (mirror * normal).sum(1, keepdim=True)

    return noise


def _check_amounts(**amounts: float) -> None:
    for name, amount in amounts.items():
        if not 0 <= amount < math.inf:
            raise ValueError(f"{name} must be finite and not negative, not {amount}.")
