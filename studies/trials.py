"""Train a ranker on a bed, and score its picks between the floor and the ceiling."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Self, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from beds.bed import Bed, Episodes, Exam
from beds.intervals import Estimate, estimate, paired_difference
from beds.picks import picked
from graders.limits import LIMITS
from graders.statistics.baselines import Baselines
from resolvent import BoundedOperator, bounded_loss, saturation, scaled_rank, within_reach
from resolvent.objectives import OBJECTIVES, ObjectiveName
from resolvent.training import train
from studies.episodes import Labels, Source
from studies.lab import Cell, Lab

Name = TypeVar("Name")
BOUNDED_RATE = 1e-3  # at the beds' own rates, the bounded operator's tanh saturates at once
SCORED_AT_ONCE = 512


@dataclass(frozen=True, kw_only=True)
class Recipe:
    episodes: int
    steps: int
    batch: int
    learning_rate: float
    labels: Labels = "posterior"
    emphasis: float = 1.0
    authors_loss: bool = False  # `bounded_loss` in place of cross-entropy, for the bounded operator

    @classmethod
    def of(cls, bed: Bed) -> Self:
        """Return the recipe that verdicts start from. A study keeps to it, and never trains a ranker for longer."""
        terms = {name: getattr(bed.terms.recipe, name) for name in ("steps", "batch", "learning_rate", "emphasis")}
        return cls(episodes=bed.terms.training_episodes, **terms)

    def __str__(self) -> str:
        return (
            f"{self.steps:,} steps of batch {self.batch} at rate {self.learning_rate:g}, "
            f"on {self.episodes:,} episodes with {self.labels} labels"
        )


@dataclass(frozen=True)
class Trial:
    source: Source
    head: partial  # makes the untrained ranker
    recipe: Recipe
    seed: int = 0


@dataclass(frozen=True)
class Picks:
    """A ranker's picks on one exam. Higher is better, whatever the objective."""

    value: np.ndarray  # [seeds, N]
    regret: np.ndarray  # [seeds, N]
    agrees: np.ndarray  # [seeds, N], whether the pick is the Bayes pick
    saturation: np.ndarray  # [seeds], NaN unless it is a bounded operator
    floor: np.ndarray  # [N], as are the rest
    ceiling: np.ndarray
    blind: np.ndarray
    floor_regret: np.ndarray

    @classmethod
    def of(cls, *seeds: Cell) -> Self:
        own = {name: np.stack([cell[name] for cell in seeds]) for name in ("value", "regret", "agrees", "saturation")}
        return cls(**own, **{name: seeds[0][name] for name in ("floor", "ceiling", "blind", "floor_regret")})

    @property
    def mean(self) -> Estimate:
        return estimate(self.value)

    @property
    def gap(self) -> Estimate:
        return paired_difference(self.ceiling, self.floor)

    @property
    def closure(self) -> Estimate:
        return ratio(self.value - self.floor, self.ceiling - self.floor)

    @property
    def ns(self) -> Estimate:
        return ratio(self.value - self.blind, self.ceiling - self.blind)

    @property
    def floor_ns(self) -> Estimate:
        return ratio(self.floor - self.blind, self.ceiling - self.blind)

    @property
    def added_regret(self) -> Estimate:
        return paired_difference(self.regret, self.floor_regret)

    def lead(self, other: Self, start: np.ndarray) -> Estimate:
        """How far it is ahead of `other`, as a share of the way from `start` to the ceiling."""
        return scaled(paired_difference(self.value, other.value), 1 / (self.ceiling - start).mean(dtype=float))


def ratio(above: np.ndarray, below: np.ndarray) -> Estimate:
    """Of the means of `above` [seeds, N] or [N] and of `below` [N]. Its error is the delta method's."""
    share = above.mean(dtype=float) / below.mean(dtype=float)
    return replace(scaled(estimate(above - share * below), 1 / below.mean(dtype=float)), mean=share)


def scaled(figure: Estimate, factor: float) -> Estimate:
    return Estimate(figure.mean * factor, figure.error * abs(factor), figure.freedom)


def run_trials(lab: Lab, trials: Mapping[Name, Trial], seeds: int) -> dict[Name, Picks]:
    settings = [replace(trial, seed=seed) for seed, trial in product(range(seeds), trials.values())]
    cells = lab.cells(trained, settings)
    return {name: Picks.of(*cells[place :: len(trials)]) for place, name in enumerate(trials)}


def suited(recipe: Recipe, head: partial) -> Recipe:
    return replace(recipe, learning_rate=BOUNDED_RATE) if head.func is BoundedOperator else recipe


def trained(trial: Trial, lab: Lab) -> Cell:
    source, recipe = trial.source, trial.recipe
    training, exam = source.training(recipe.episodes, recipe.labels, lab.cache), source.exam(lab.cache)
    ranker = fit(trial.head, training, source.bed.objective, recipe, trial.seed, lab.device)
    features = source.shown(exam.features)
    cell = judged(source.bed, exam, scores_of(ranker, features, lab.device))
    if isinstance(ranker, BoundedOperator):
        with torch.no_grad():
            _, correction = ranker.parts(torch.from_numpy(features[:SCORED_AT_ONCE]).to(lab.device))
        cell["saturation"] = saturation(correction, ranker.epsilon).cpu().numpy()
    return cell


def fit(
    head: partial, training: Episodes, objective: ObjectiveName, recipe: Recipe, seed: int, device: str
) -> nn.Module:
    torch.manual_seed(seed)
    ranker = head().to(device)
    features, values = (torch.from_numpy(array).to(device) for array in (training.features, training.expected))
    if recipe.authors_loss:
        features = torch.cat([features, values[..., None]], 2)
    train(
        partial(_under_authors_loss, ranker) if recipe.authors_loss else ranker,
        list(ranker.parameters()),
        features,
        values,
        objective=objective,
        seed=seed,
        **{name: getattr(recipe, name) for name in ("steps", "batch", "learning_rate", "emphasis")},
    )
    return ranker.eval()


def _under_authors_loss(operator: BoundedOperator, x: Tensor) -> tuple[Tensor, Tensor]:
    """The label rides in the last column. Equal scores silence the loop's own loss, which leaves the penalty."""
    base, correction = operator.parts(x[..., :-1])
    return torch.zeros_like(base), bounded_loss(base, correction, x[..., -1] > 0)


@torch.no_grad()
def scores_of(ranker: nn.Module, features: np.ndarray, device: str) -> np.ndarray:
    batches = torch.from_numpy(features).split(SCORED_AT_ONCE)
    return torch.cat([ranker(batch.to(device)) for batch in batches]).cpu().numpy()


def judged(bed: Bed, exam: Exam, scores: np.ndarray) -> Cell:
    """One seed of `Picks`, from scores [N, K]."""
    scale = Baselines(bed, exam, LIMITS)
    regrets = OBJECTIVES[bed.objective].regret_costs(exam.expected, exam.cost) - exam.cost.min(1, keepdims=True)
    found = {
        "value": scale.value(scores),
        "regret": picked(scores, regrets, exam.mask),
        "agrees": picked(scores, np.eye(bed.candidates)[exam.bayes_pick], exam.mask),
        "saturation": np.array(np.nan),
        "floor": scale.floor,
        "ceiling": scale.ceiling,
        "blind": scale.blind,
        "floor_regret": regrets[:, 0],
    }
    return {name: array.astype(np.float32) for name, array in found.items()}


def by_distance(source: Source, lab: Lab) -> Cell:
    exam = source.exam(lab.cache)
    return judged(source.bed, exam, -source.bed.distance(exam.features))


def by_rank(setting: tuple[Source, str], lab: Lab) -> Cell:
    """The rule that picks the lowest of the named feature."""
    source, feature = setting
    exam = source.exam(lab.cache)
    return judged(source.bed, exam, -exam.features[..., source.bed.features.index(feature)])


def best_within_reach(lab: Lab, source: Source, epsilons: Sequence[float]) -> dict[float, Picks]:
    """The Bayes pick among the candidates that a bounded operator on the distance rank could pick."""
    cell = lab.cell(reached, (source, tuple(epsilons)))
    names = [name for name in cell if name not in ("seconds", "hardware")]
    return {each: Picks.of({name: cell[name][place] for name in names}) for place, each in enumerate(epsilons)}


def reached(setting: tuple[Source, tuple[float, ...]], lab: Lab) -> Cell:
    source, epsilons = setting
    exam, values = source.exam(lab.cache), source.second_posterior(lab.cache)
    base = scaled_rank(torch.from_numpy(source.bed.distance(exam.features)))
    cells = [judged(source.bed, exam, np.where(within_reach(base, each), values, -np.inf)) for each in epsilons]
    return {name: np.stack([cell[name] for cell in cells]) for name in cells[0]}
