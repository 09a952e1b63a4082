"""Bed `dial` on its 12 published features: who closes the gap, and what holds the bounded operator back."""

import multiprocessing
import resource
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from beds.dial import Dial
from beds.intervals import Estimate, estimate
from resolvent import BoundedOperator, DeepSets, OneHop, Resolvent
from studies.episodes import Source, dial_bed
from studies.lab import Cell, Lab
from studies.plots import Curve, Panel, Plot
from studies.sizes import widest
from studies.tables import COMPARED, Published, Table, compared
from studies.trials import Picks, Recipe, Trial, best_within_reach, by_distance, by_rank, run_trials, scaled, suited

FEATURES = 12
PUBLISHED_RECIPE = Recipe(episodes=60_000, steps=4000, batch=64, learning_rate=1e-3, labels="realised")
PUBLISHED_EXAM = 20_000
EPSILONS = (0.2, 0.5, 1, 4)
NARROW, WIDE = "bounded, ε = 0.2", "bounded, ε = 4, on LIN1"
PUBLISHED_NS = {
    "distance": Published.seeds(0.338, 0.343, 0.335),
    NARROW: Published.between(0.352, 0.358),
    "one hop": Published.seeds(0.501, 0.467, 0.497),
    WIDE: Published.seeds(0.732, 0.703, 0.787),
}
PUBLISHED_GAPS = {
    1: Published.about(0.0455, 1.96 * np.sqrt((0.084 + 0.040) / PUBLISHED_EXAM)),
    0.75: Published.between(0.002, 0.004),
    0: Published.between(-0.0014, 0.0014),
}
LAW_INTERCEPT, LAW_SLOPE = -0.0683, 0.6618  # the published fit of the edge to 1 − NS of distance
EDGE_CELLS = ((0.85, 2), (1, 1), (0.95, 5))  # f and q
PUBLISHED_EDGES = {(0.85, 2): Published.seeds(0.035, 0.060, 0.062)}


def _source(lab: Lab, episodes: int, share: float = 1, q: float = 3) -> Source:
    return Source(dial_bed(lab.quick, share=share, q=q), 128 if lab.quick else episodes, FEATURES)


def _seeds(lab: Lab) -> int:
    return 1 if lab.quick else 3


def _published_recipe(lab: Lab) -> Recipe:
    return replace(PUBLISHED_RECIPE, episodes=256, steps=20, batch=8) if lab.quick else PUBLISHED_RECIPE


def _our_recipe(lab: Lab) -> Recipe:
    recipe = Recipe.of(Dial())
    return replace(recipe, episodes=256, steps=60, batch=8) if lab.quick else recipe


def _bounded(lab: Lab, epsilon: float, base: str = "distance") -> partial:
    column = Dial().features.index(base)
    return partial(BoundedOperator, FEATURES, 8 if lab.quick else 64, epsilon=epsilon, base_column=column)


def _heads(lab: Lab) -> dict[str, partial]:
    plain = {"one hop": OneHop, "resolvent": Resolvent, "DeepSets": DeepSets}
    sized = {name: widest(partial(kind, FEATURES), 2000 if lab.quick else 70_000) for name, kind in plain.items()}
    return {NARROW: _bounded(lab, 0.2), WIDE: _bounded(lab, 4, "lin1_rank"), **sized}


def _as_published(lab: Lab, source: Source, head: partial) -> Trial:
    return Trial(source, head, replace(_published_recipe(lab), authors_loss=head.func is BoundedOperator))


def _as_ours(lab: Lab, source: Source, head: partial) -> Trial:
    return Trial(source, head, suited(_our_recipe(lab), head))


def _method(lab: Lab, trial: Trial) -> str:
    return f"{trial.recipe}. Seeds: {_seeds(lab)}; {trial.source.test_episodes:,} test episodes."


def _bound_used(picks: Picks) -> Estimate | float:
    return estimate(picks.saturation) if len(picks.saturation) > 1 else picks.saturation.item()


def gap(lab: Lab) -> Iterator[Table | Plot]:
    shares = (1, 0) if lab.quick else (1, 0.95, 0.9, 0.75, 0.5, 0)
    sources = [_source(lab, 2000, share) for share in shares]
    found = list(map(Picks.of, lab.cells(by_distance, sources)))
    rows = [
        (share, estimate(picks.ceiling), picks.mean, *compared(picks.gap, PUBLISHED_GAPS.get(share)))
        for share, picks in zip(shares, found, strict=True)
    ]
    method = f"q = 3; {sources[0].test_episodes:,} episodes."
    yield Table("The gap against f", method, ("f", "Ceiling", "Floor", *COMPARED), rows)
    ours = Curve("ours", shares, [picks.gap for picks in found])
    theirs = Curve("published", list(PUBLISHED_GAPS), list(PUBLISHED_GAPS.values()), "x")
    yield Plot("dial-gap", [Panel("Dial", "shared fraction f", "ceiling − floor", [ours, theirs])])


def published(lab: Lab) -> Iterator[Table]:
    source, heads = _source(lab, PUBLISHED_EXAM), _heads(lab)
    trials = {name: _as_published(lab, source, head) for name, head in heads.items() if name in PUBLISHED_NS}
    found = run_trials(lab, trials, _seeds(lab)) | {"distance": Picks.of(lab.cell(by_distance, source))}
    rows = [(name, *compared(found[name].ns, theirs)) for name, theirs in PUBLISHED_NS.items()]
    rows.append((f"{NARROW}: bound used", *compared(_bound_used(found[NARROW]), Published.about(0.792))))
    method = f"{_method(lab, trials[NARROW])} The bounded operator has its authors' loss."
    yield Table("NS by ranker, with the published recipe", method, ("Ranker", *COMPARED), rows)


def rankers(lab: Lab) -> Iterator[Table]:
    source = _source(lab, PUBLISHED_EXAM)
    trials = {name: _as_ours(lab, source, head) for name, head in _heads(lab).items()}
    rules = {"distance": lab.cell(by_distance, source), "LIN1": lab.cell(by_rank, (source, "lin1_rank"))}
    found = {name: Picks.of(cell) for name, cell in rules.items()} | run_trials(lab, trials, _seeds(lab))
    rows = [(name, *compared(picks.ns, PUBLISHED_NS.get(name))) for name, picks in found.items()]
    method = f"{_method(lab, trials['one hop'])} The bounded operator trains at rate 0.001."
    yield Table("NS by ranker, with our recipe", method, ("Ranker", *COMPARED), rows)


def saturation(lab: Lab) -> Iterator[Table]:
    source = _source(lab, PUBLISHED_EXAM)
    recipes = {"our recipe": _as_ours, "published recipe": _as_published}
    trials = {
        (name, each): make(lab, source, _bounded(lab, each)) for name, make in recipes.items() for each in EPSILONS
    }
    found, best = run_trials(lab, trials, _seeds(lab)), best_within_reach(lab, source, EPSILONS)
    rows = [(f"{name}, ε = {each}", picks.ns, _bound_used(picks)) for (name, each), picks in found.items()]
    method = " ".join(f"{name.capitalize()}: {_method(lab, trials[name, 0.2])}" for name in recipes)
    yield Table("The bounded operator on the distance rank", method, ("Recipe and ε", "NS", "Bound used"), rows)
    theirs = {0.2: Published.seeds(0.944, 0.944, 0.970)}
    rows_by_reach = [(each, *compared(picks.ns, theirs.get(each))) for each, picks in best.items()]
    yield Table("NS of Bayes within reach", f"{source.test_episodes:,} episodes.", ("ε", *COMPARED), rows_by_reach)


def null(lab: Lab) -> Iterator[Table]:
    source, head = _source(lab, PUBLISHED_EXAM), _heads(lab)["one hop"]
    recipe = _published_recipe(lab)
    trials = {
        "winners dealt among episodes": Trial(source, head, replace(recipe, labels="shuffled")),
        "winners drawn at random": Trial(source, head, replace(recipe, labels="random")),
    }
    found, floor = run_trials(lab, trials, _seeds(lab)), Picks.of(lab.cell(by_distance, source))
    rows = [(name, *compared(picks.mean, Published.hit(0.030, PUBLISHED_EXAM))) for name, picks in found.items()]
    rows += [("distance", *compared(floor.mean, None)), ("chance", *compared(estimate(floor.blind), None))]
    method = f"One hop. {_method(lab, next(iter(trials.values())))}"
    yield Table("Hit after training on shuffled labels", method, ("Labels", *COMPARED), rows)


def edge_law(lab: Lab) -> Iterator[Table]:
    heads, cells = _heads(lab), EDGE_CELLS[1:2] if lab.quick else EDGE_CELLS
    sources = {cell: _source(lab, 8000, *cell) for cell in cells} | {(1, 3): _source(lab, PUBLISHED_EXAM)}
    trials = {
        (cell, name): _as_published(lab, source, heads[name])
        for cell, source in sources.items()
        for name in (NARROW, WIDE)
    }
    found, rows = run_trials(lab, trials, _seeds(lab)), []
    for cell in sources:
        narrow, wide = found[cell, NARROW], found[cell, WIDE]
        edge, law = wide.lead(narrow, narrow.blind), scaled(narrow.floor_ns, -LAW_SLOPE)
        law = replace(law, mean=law.mean + LAW_SLOPE + LAW_INTERCEPT)
        holds, theirs = Published.of(law).agrees(edge), PUBLISHED_EDGES.get(cell)
        rows.append((f"f = {cell[0]}, q = {cell[1]}", narrow.floor_ns, law, holds, *compared(edge, theirs)))
    title, columns = "The edge law: NS(ε = 4) − NS(ε = 0.2)", ("Cell", "NS of distance", "The law", "It holds")
    yield Table(title, _method(lab, next(iter(trials.values()))), (*columns, *COMPARED), rows)


def from_nothing(trials: tuple[Trial, ...], lab: Lab) -> Cell:
    """A new process with an empty folder, so that the predictor, the episodes and the imports all count."""
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure_process, trials, Lab(Path(folder))).result()


def _measure_process(trials: tuple[Trial, ...], lab: Lab) -> Cell:
    found = run_trials(lab, dict(enumerate(trials)), seeds=1)
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return {
        "ns": np.array([picks.ns.mean for picks in found.values()]),
        "cpu_seconds": np.array(usage.ru_utime + usage.ru_stime),
        "peak_bytes": np.array(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)),
    }


def one_seed(lab: Lab) -> Iterator[Table]:
    names, heads, recipe, rows = (NARROW, "one hop", WIDE), _heads(lab), _our_recipe(lab), []
    for share, q in [(1, 3)] if lab.quick else [(1, 3), (0.85, 2)]:
        source = _source(lab, Dial.terms.test_episodes, share, q)
        trials = tuple(_as_ours(lab, source, heads[name]) for name in names)
        cell = replace(lab, device="cpu").cell(from_nothing, trials)
        costs = float(cell["seconds"]), float(cell["cpu_seconds"]), cell["peak_bytes"] / 1e9
        rows.append((f"f = {share}, q = {q}", *costs, *cell["ns"]))
    method = f"{recipe}; {source.test_episodes:,} test episodes. The predictor's training and every posterior count."
    columns = ("Cell", "Wall s", "CPU s", "Peak GB", *(f"NS: {name}" for name in names))
    yield Table("One seed of a cell, from an empty folder", method, columns, rows)


PARTS = (gap, published, rankers, saturation, null, edge_law, one_seed)
