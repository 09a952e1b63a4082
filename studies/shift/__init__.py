"""Bed `shift`: how a shared error opens a gap above distance, and which heads close it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from beds.intervals import estimate
from beds.shift import Shift
from resolvent import BoundedOperator, DeepSets, OneHop, Pointwise, Resolvent, hull_angle_share
from studies.episodes import Source
from studies.lab import Cell, Lab
from studies.plots import Curve, Panel, Plot
from studies.shift.learned import LearnedShift
from studies.sizes import parameters, widest
from studies.tables import COMPARED, Published, Table, compared
from studies.trials import Picks, Recipe, Trial, best_within_reach, by_distance, judged, run_trials

GAPS = {0.1: 0.0, 1: 0.024, 1.5: 0.06, 3: 0.149, 10: 0.213, 30: 0.241}  # published, by σ
GAP_ERROR = 0.005  # published as ±, and taken as a standard error
GROUPS = 8
HULL_SIGMAS = (1, 3, 10, 30, 100, 1000)
PUBLISHED_RECIPE = Recipe(episodes=50_000, steps=3000, batch=256, learning_rate=2e-3, labels="realised")
PUBLISHED_EXAM = 4000  # episodes of the published verdict
LONG_RECIPE = replace(PUBLISHED_RECIPE, episodes=100_000, steps=36 * 100_000 // 256)
QUICK_RECIPE = replace(PUBLISHED_RECIPE, episodes=4000, steps=100, batch=64, learning_rate=1e-2)


def _source(lab: Lab, bed: Shift) -> Source:
    return Source(bed, 2000 if lab.quick else 50_000)


def gap(lab: Lab) -> Iterator[Table | Plot]:
    sources = [_source(lab, Shift(sigma=sigma)) for sigma in GAPS]
    found = list(map(Picks.of, lab.cells(by_distance, sources)))
    published = [Published.about(each, 1.96 * GAP_ERROR) for each in GAPS.values()]
    rows = [
        (sigma, estimate(picks.ceiling), picks.mean, *compared(picks.gap, theirs))
        for sigma, picks, theirs in zip(GAPS, found, published, strict=True)
    ]
    method = f"{sources[0].test_episodes:,} episodes, and 2,048 posterior draws."
    yield Table("The gap against σ", method, ("σ", "Ceiling", "Floor", *COMPARED), rows)
    curves = [Curve("ours", list(GAPS), [picks.gap for picks in found]), Curve("published", list(GAPS), published, "x")]
    yield Plot("shift-gap", [Panel("Shift", "σ", "ceiling − floor", curves, log="x")])


def nearest_wins(setting: tuple[Source, int], lab: Lab) -> Cell:
    """Episodes of one call share their draws, so each group has its own, and groups give the interval."""
    source, draws = setting
    assert isinstance(source.bed, Shift)
    rng, groups = np.random.default_rng(0), np.array_split(source.exam(lab.cache).features, GROUPS)
    return {"agrees": np.array([(source.bed.posterior(each, rng, draws).argmax(1) == 0).mean() for each in groups])}


def unshared(lab: Lab) -> Iterator[Table]:
    episodes, few, many = (400, 128, 2048) if lab.quick else (4000, 2048, 65_536)
    sigmas, rows = (0.1, 1, 1.5, 3, 10), []
    for sigma in sigmas:
        source = Source(Shift(sigma=sigma, share=0), episodes)
        rough, fine = (estimate(cell["agrees"]) for cell in lab.cells(nearest_wins, [(source, few), (source, many)]))
        rows.append((sigma, rough, *compared(fine, Published.between(0.97, 1))))
    method = f"{episodes:,} episodes. Ours takes {many:,} posterior draws."
    yield Table("Agreement of Bayes and distance with nothing shared", method, ("σ", f"{few:,} draws", *COMPARED), rows)


def by_hull(source: Source, lab: Lab) -> Cell:
    exam = source.exam(lab.cache)
    shares = hull_angle_share(torch.from_numpy(exam.features)).numpy()
    return judged(source.bed, exam, shares) | {"apart": np.abs(shares - exam.expected).sum(1) / 2}


def hull(lab: Lab) -> Iterator[Table]:
    sources = [_source(lab, Shift(sigma=sigma)) for sigma in HULL_SIGMAS]
    rows = [
        (sigma, estimate(cell["apart"]), Picks.of(cell).closure)
        for sigma, cell in zip(HULL_SIGMAS, lab.cells(by_hull, sources), strict=True)
    ]
    columns = ("σ", "Total variation from the posterior", "Closure")
    yield Table("The hull-angle share", f"{sources[0].test_episodes:,} episodes; exact shares.", columns, rows)


def reach(lab: Lab) -> Iterator[Table]:
    source = _source(lab, Shift(sigma=10))
    published = {0.2: Published.about(0.289, 1.96 * GAP_ERROR), 0.5: Published.about(0.381, 1.96 * GAP_ERROR)}
    rows = [
        (epsilon, *compared(picks.mean, published.get(epsilon)))
        for epsilon, picks in best_within_reach(lab, source, (0.1, 0.2, 0.4, 0.5)).items()
    ]
    method = f"{source.test_episodes:,} episodes. ε = 0.5 reaches all. The published noise is taken as the gap's."
    yield Table("The best hit within reach, at σ = 10", method, ("ε", *COMPARED), rows)


def heads(lab: Lab) -> Iterator[Table]:
    source, recipe = _source(lab, Shift()), QUICK_RECIPE if lab.quick else PUBLISHED_RECIPE
    most, seeds = (3000, 1) if lab.quick else (20_000, 4)
    published = {
        "pointwise": (Pointwise, 0.322),
        "bounded, ε = 0.2": (BoundedOperator, 0.349),
        "one hop": (OneHop, 0.36),
        "DeepSets": (DeepSets, 0.373),
        "resolvent": (Resolvent, 0.378),
    }
    trials = {name: Trial(source, widest(partial(kind, 2), most), recipe) for name, (kind, _) in published.items()}
    rows = [
        (
            name,
            parameters(trials[name].head()),
            picks.closure,
            *compared(picks.mean, Published.hit(published[name][1], PUBLISHED_EXAM)),
        )
        for name, picks in run_trials(lab, trials, seeds).items()
    ]
    method = f"{recipe}; {seeds} seeds; {source.test_episodes:,} test episodes."
    yield Table("Hit by head, at σ = 1.5", method, ("Head", "Parameters", "Closure", *COMPARED), rows)


def learned_predictor(lab: Lab) -> Iterator[Table]:
    recipe, seeds, steps = (QUICK_RECIPE, 1, 300) if lab.quick else (LONG_RECIPE, 3, 3000)
    published = {
        "σ = 1, pointwise": (1, Pointwise, 0.028),
        "σ = 1, one hop": (1, OneHop, 0.925),
        "σ = 1, resolvent": (1, Resolvent, 0.947),
        "σ = 10, resolvent": (10, Resolvent, 0.958),
    }
    trials = {
        name: Trial(_source(lab, LearnedShift(sigma=sigma, predictor_steps=steps)), partial(kind, 2), recipe)
        for name, (sigma, kind, _) in published.items()
    }
    found = run_trials(lab, trials, seeds)
    rows = [(name, *compared(picks.closure, Published.about(published[name][2]))) for name, picks in found.items()]
    agreement = estimate(found["σ = 10, resolvent"].agrees)
    rows.append(("σ = 10, resolvent: agreement with Bayes", *compared(agreement, Published.about(0.725))))
    method = f"{recipe}; width 32; {seeds} seeds. The published figures come with no interval."
    yield Table("Closure with a learned predictor", method, ("Head", *COMPARED), rows)


PARTS = (gap, unshared, hull, reach, heads, learned_predictor)
