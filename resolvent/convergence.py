"""Decides, from training episodes alone, whether a ranker should be trained longer or at another rate.

Every seed is first trained by the bed's recipe. If the seeds are still improving, lost ground, or disagree, the worst
of them is tried on longer schedules, and judged on episodes that those trials hold back. If one does better, every
seed is trained again from its first weights by that schedule. So a ranker always comes from one ordinary run.

This module only decides. It needs no torch, so that the grader and `resolvent.training` can both call it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

LONGER = (4, 10)  # the schedules that may follow the recipe's, as multiples of its steps; the last is the cap
RATE_FACTOR = 3
HELD_BACK_SHARE = 1 / 6

NEAR_BEST = 0.95  # a ranker whose seeds close this much of the gap, on average, has too little left to gain
# The rest are differences in `Check.fit`, which moves about as closure does and is far less noisy.
PROGRESS_A_STEP, ENOUGH_PROGRESS = 1e-4, 0.05  # either one, in the second half of a run, means it is still improving
STEEP_PROGRESS = 0.15
SCATTER = 0.04
WORTHWHILE = 0.02
TIE = 0.01


class Recipe(Protocol):
    """How a bed trains every ranker. `bed.terms.recipe` is one."""

    @property
    def steps(self) -> int: ...
    @property
    def batch(self) -> int: ...
    @property
    def learning_rate(self) -> float: ...
    @property
    def learning_rates(self) -> tuple[float, float]: ...
    @property
    def weight_decay(self) -> float: ...
    @property
    def emphasis(self) -> float: ...


@dataclass(frozen=True)
class Schedule:
    """The length and the peak learning rate of one training run."""

    steps: int
    learning_rate: float
    holds_back: bool = False  # the run leaves the held-back episodes out


@dataclass(frozen=True)
class Check:
    """How well a ranker does on the held-back episodes, which it has seen unless its schedule `holds_back`."""

    fit: float  # its loss, as a share of the way from equal scores to the lowest possible loss
    closure: float  # its picks' value, as a share of the way from the planner's pick to the best label


@dataclass(frozen=True)
class Progress:
    """The checks made during one run: after an eighth of its steps, after half, and at its end."""

    early: Check
    halfway: Check
    final: Check


class Run(Protocol):
    @property
    def progress(self) -> Progress: ...


AnyRun = TypeVar("AnyRun", bound=Run)
# Trains each (index of a seed, schedule) from that seed's first weights. A run that diverges is None.
RunAll = Callable[[list[tuple[int, Schedule]]], Sequence[AnyRun | None]]


@dataclass(frozen=True)
class Settled(Generic[AnyRun]):
    """The runs to keep, one for each seed, and the schedule that they all followed."""

    runs: list[AnyRun]
    schedule: Schedule
    capped: bool  # they took the most steps allowed, and were still improving or still disagreed


def most_steps(recipe: Recipe, longer: Sequence[int] = LONGER) -> int:
    """Return the cap: the most steps that any one run takes."""
    return max(longer, default=1) * recipe.steps


def settle(
    recipe: Recipe, schedule: Schedule, runs: list[AnyRun], run_all: RunAll[AnyRun], longer: Sequence[int] = LONGER
) -> Settled[AnyRun]:
    """Train again through `run_all` for as long as that helps, given each seed's first run by `schedule`."""
    for multiple in longer:
        progress = [run.progress for run in runs]
        if not _unsettled(progress, schedule):
            return Settled(runs, schedule, capped=False)
        if not (better := _find_better(recipe, schedule, progress, multiple * recipe.steps, run_all)):
            return Settled(runs, schedule, capped=False)
        again = [run for run in run_all([(seed, better) for seed in range(len(runs))]) if run is not None]
        if len(again) < len(runs) or _mean_fit(again) < _mean_fit(runs):
            return Settled(runs, schedule, capped=False)
        runs, schedule = again, better
    return Settled(runs, schedule, capped=_unsettled([run.progress for run in runs], schedule))


def held_back(episodes: int, group: NDArray[np.integer] | None = None) -> NDArray[np.bool_]:
    """Mark about a sixth of the training episodes [N], in whole groups where `group` [N] names more than one.

    Otherwise they are the last sixth, since a log's neighbouring episodes often come from one run.
    """
    room = max(1, int(HELD_BACK_SHARE * episodes))
    names, sizes = np.unique([] if group is None else group, return_counts=True)
    if group is None or len(names) < 2:
        return np.arange(episodes) >= episodes - room
    chosen = []
    for index in np.random.default_rng(0).permutation(len(names)):
        if sizes[index] <= room:
            room -= sizes[index]
            chosen.append(index)
    return np.isin(group, names[chosen or sizes.argmin()])


def _unsettled(seeds: list[Progress], schedule: Schedule) -> bool:
    if fmean(seed.final.closure for seed in seeds) >= NEAR_BEST:
        return False
    fits = [seed.final.fit for seed in seeds]
    lost_ground = any(max(seed.early.fit, seed.halfway.fit) - seed.final.fit > SCATTER for seed in seeds)
    return max(fits) - min(fits) > SCATTER or lost_ground or _improving(seeds, schedule)


def _improving(seeds: list[Progress], schedule: Schedule) -> bool:
    """The picks must improve too, since the learned temperature alone can improve the fit of a fixed rule."""
    enough = min(ENOUGH_PROGRESS, PROGRESS_A_STEP * schedule.steps / 2)
    picks_improve = fmean(seed.final.closure - seed.halfway.closure for seed in seeds) > 0
    return picks_improve and fmean(seed.final.fit - seed.halfway.fit for seed in seeds) > enough


def _find_better(
    recipe: Recipe, schedule: Schedule, seeds: list[Progress], steps: int, run_all: RunAll[AnyRun]
) -> Schedule | None:
    """Try the worst seed for `steps` steps at a few rates, and return the best schedule if it is worthwhile."""
    worst = min(range(len(seeds)), key=lambda seed: seeds[seed].final.fit)
    so_far = seeds[worst].final
    if schedule.steps == recipe.steps:
        # That run has seen the held-back episodes, so its progress may be nothing but overfitting.
        (blind,) = run_all([(worst, replace(schedule, holds_back=True))])
        if blind is not None:
            if _overfits(seeds[worst], blind.progress):
                return None
            so_far = min(so_far, blind.progress.final, key=lambda check: check.fit)
    trials = [Schedule(steps, rate, holds_back=True) for rate in _rates_to_try(recipe, schedule, seeds[worst])]
    tried = zip(trials, run_all([(worst, trial) for trial in trials]), strict=True)
    checks = {trial: run.progress.final for trial, run in tried if run is not None}
    useful = [
        trial
        for trial, check in checks.items()
        if check.fit > so_far.fit + WORTHWHILE and check.closure > so_far.closure - WORTHWHILE
    ]
    if not useful:
        return None
    # Of the rates that do about as well as the best, the lowest is the least likely to derail another seed.
    best_fit = max(checks[trial].fit for trial in useful)
    return replace(next(trial for trial in useful if checks[trial].fit > best_fit - TIE), holds_back=False)


def _overfits(seen: Progress, blind: Progress) -> bool:
    """Whether the second half of a run helps only on the episodes that it trains on."""
    return blind.final.fit <= blind.halfway.fit and seen.final.fit > max(seen.halfway.fit, blind.final.fit + SCATTER)


def _rates_to_try(recipe: Recipe, schedule: Schedule, seed: Progress) -> list[float]:
    """Return the present rate and one or two others, lowest first, and all within the recipe's range."""
    rate, (lowest, highest) = schedule.learning_rate, recipe.learning_rates
    rates = {rate, max(lowest, rate / RATE_FACTOR)}
    if schedule.steps == recipe.steps and rate < recipe.learning_rate:  # a manifest may have chosen too low a rate
        rates.add(recipe.learning_rate)
    elif seed.final.fit - seed.halfway.fit > STEEP_PROGRESS:
        rates.add(min(highest, rate * RATE_FACTOR))
    return sorted(rates)


def _mean_fit(runs: Sequence[Run]) -> float:
    return fmean(run.progress.final.fit for run in runs)
