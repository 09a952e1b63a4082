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
from graders.statistics import estimate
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


def _method(lab: Lab, source: Source) -> str:
    return f"Published recipe: {_published_recipe(lab)}. {_seeds(lab)} seeds; {source.test_episodes:,} test episodes."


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


def rankers(lab: Lab) -> Iterator[Table]:
    source, heads, published, ours = _source(lab, PUBLISHED_EXAM), _heads(lab), _published_recipe(lab), _our_recipe(lab)
    trials = {(name, "published"): Trial(source, head, published) for name, head in heads.items()}
    trials |= {(name, "ours"): Trial(source, head, suited(ours, head)) for name, head in heads.items()}
    trials |= {
        (name, "authors"): Trial(source, heads[name], replace(published, authors_loss=True)) for name in (NARROW, WIDE)
    }
    found = run_trials(lab, trials, _seeds(lab))
    rows: list[tuple[object, ...]] = [
        ("distance", *compared(Picks.of(lab.cell(by_distance, source)).ns, PUBLISHED_NS["distance"]), None),
        ("LIN1", *compared(Picks.of(lab.cell(by_rank, (source, "lin1_rank"))).ns, None), None),
    ]
    for name in heads:
        rows.append((name, *compared(found[name, "published"].ns, PUBLISHED_NS.get(name)), found[name, "ours"].ns))
        if (name, "authors") in found:
            rows.append((f"{name}, authors' loss", *compared(found[name, "authors"].ns, PUBLISHED_NS[name]), None))
    method = f"{_method(lab, source)} Our recipe: {ours}, and the bounded operator at rate 0.001."
    yield Table("NS by ranker, at f = 1 and q = 3", method, ("Ranker", *COMPARED, "With our recipe"), rows)


def saturation(lab: Lab) -> Iterator[Table]:
    source, recipe = _source(lab, PUBLISHED_EXAM), _published_recipe(lab)
    trials = {
        (epsilon, authors): Trial(source, _bounded(lab, epsilon), replace(recipe, authors_loss=authors))
        for epsilon in EPSILONS
        for authors in (False, True)
    }
    found, best = run_trials(lab, trials, _seeds(lab)), best_within_reach(lab, source, EPSILONS)
    used = {
        name: estimate(picks.saturation) if _seeds(lab) > 1 else picks.saturation[0] for name, picks in found.items()
    }
    rows = [
        (each, best[each].ns, found[each, False].ns, used[each, False], found[each, True].ns, used[each, True])
        for each in EPSILONS
    ]
    columns = ("ε", "Bayes within reach", "Cross-entropy: NS", "Bound used", "Authors' loss: NS", "Its bound used")
    yield Table("Reach against saturation", f"{_method(lab, source)} The base is the distance rank.", columns, rows)
    figures = [
        ("Bayes within reach", *compared(best[0.2].ns, Published.seeds(0.944, 0.944, 0.970))),
        ("Bound used, cross-entropy", *compared(used[0.2, False], Published.about(0.792))),
        ("Bound used, authors' loss", *compared(used[0.2, True], Published.about(0.792))),
    ]
    yield Table("At ε = 0.2", _method(lab, source), ("Figure", *COMPARED), figures)


def null(lab: Lab) -> Iterator[Table]:
    source, head, recipe = _source(lab, PUBLISHED_EXAM), _heads(lab)["one hop"], _published_recipe(lab)
    trials = {
        "winners dealt among episodes": Trial(source, head, replace(recipe, labels="shuffled")),
        "winners drawn at random": Trial(source, head, replace(recipe, labels="random")),
    }
    found, floor = run_trials(lab, trials, _seeds(lab)), Picks.of(lab.cell(by_distance, source))
    rows = [(name, *compared(picks.mean, Published.hit(0.030, PUBLISHED_EXAM))) for name, picks in found.items()]
    rows += [("distance", *compared(floor.mean, None)), ("chance", *compared(estimate(floor.blind), None))]
    yield Table(
        "Hit after training on shuffled labels", f"One hop. {_method(lab, source)}", ("Labels", *COMPARED), rows
    )


def edge_law(lab: Lab) -> Iterator[Table]:
    heads, recipe = _heads(lab), _published_recipe(lab)
    cells = EDGE_CELLS[1:2] if lab.quick else EDGE_CELLS
    sources = {cell: _source(lab, 8000, *cell) for cell in cells} | {(1, 3): _source(lab, PUBLISHED_EXAM)}
    trials = {
        (cell, name): Trial(source, heads[name], recipe) for name in (NARROW, WIDE) for cell, source in sources.items()
    }
    found, rows = run_trials(lab, trials, _seeds(lab)), []
    for cell in sources:
        narrow, wide = found[cell, NARROW], found[cell, WIDE]
        edge, law = wide.lead(narrow, narrow.blind), scaled(narrow.floor_ns, -0.6618)
        law = replace(law, mean=law.mean + 0.6618 - 0.0683)
        holds, published = Published.of(law).agrees(edge), PUBLISHED_EDGES.get(cell)
        rows.append((f"f = {cell[0]}, q = {cell[1]}", narrow.floor_ns, law, holds, *compared(edge, published)))
    title, columns = "The edge law: NS(ε = 4) − NS(ε = 0.2)", ("Cell", "NS of distance", "The law", "It holds")
    yield Table(title, _method(lab, next(iter(sources.values()))), (*columns, *COMPARED), rows)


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
        trials = tuple(Trial(source, heads[name], suited(recipe, heads[name])) for name in names)
        cell = replace(lab, device="cpu").cell(from_nothing, trials)
        costs = float(cell["seconds"]), float(cell["cpu_seconds"]), cell["peak_bytes"] / 1e9
        rows.append((f"f = {share}, q = {q}", *costs, *cell["ns"]))
    method = f"{recipe}; {source.test_episodes:,} test episodes. The predictor's training and every posterior count."
    columns = ("Cell", "Wall s", "CPU s", "Peak GB", *(f"NS: {name}" for name in names))
    yield Table("One seed of a cell, from an empty folder", method, columns, rows)


PARTS = (gap, rankers, saturation, null, edge_law, one_seed)
