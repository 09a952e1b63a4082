"""What each head costs in time, against the regret of its picks."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from beds.dial import Dial
from beds.intervals import Estimate, estimate
from benchmarks import heads as benchmark
from resolvent import BoundedOperator
from studies.episodes import Source, dial_bed
from studies.lab import Cell, Lab
from studies.plots import Curve, Panel, Plot
from studies.tables import COMPARED, Published, Table, compared
from studies.trials import Picks, Recipe, Trial, run_trials, suited

FEATURES = len(Dial().features)
HEADS: dict[str, partial] = {name: partial(make, FEATURES) for name, (make, _) in benchmark.HEADS.items()}
HEADS["BoundedOperator"] = partial(BoundedOperator, FEATURES, base_column=Dial().features.index("distance"))
BATCH = 64
PUBLISHED_SLOWDOWNS = {64: 2.6, 1024: 25}  # the dense resolvent's time over DeepSets', by K


def timed(setting: tuple[dict[str, partial], int, int], lab: Lab) -> Cell:
    """Milliseconds [rounds] of each head's forward pass."""
    heads, candidates, rounds = setting
    torch.manual_seed(0)
    x = torch.randn(BATCH, candidates, FEATURES)
    works = [benchmark.head_pass(head(), x, backward=False) for head in heads.values()]
    times = [benchmark.interleaved_ms(works, allowance=rounds / 20) for _ in range(1 + rounds)]
    return dict(zip(heads, np.transpose(times[1:]), strict=True))


def _trained(lab: Lab, objective: str) -> tuple[dict[str, Picks], str]:
    recipe, seeds, episodes = Recipe.of(Dial()), 3, 8000
    if lab.quick:
        recipe, seeds, episodes = replace(recipe, episodes=256, steps=20, batch=8), 1, 128
    source = Source(dial_bed(lab.quick, objective), episodes)
    found = run_trials(lab, {name: Trial(source, head, suited(recipe, head)) for name, head in HEADS.items()}, seeds)
    return found, f"{recipe}; {seeds} seeds; {episodes:,} test episodes"


def _times(lab: Lab) -> dict[int, Cell]:
    sizes, rounds = ((16, 64), 2) if lab.quick else (tuple(PUBLISHED_SLOWDOWNS), 3)
    cells = replace(lab, device="cpu", jobs=1).cells(timed, [(HEADS, size, rounds) for size in sizes])
    return dict(zip(sizes, cells, strict=True))


def time(lab: Lab) -> Iterator[Table]:
    times = _times(lab)
    method = f"CPU time of a forward pass on one thread, at batch {BATCH}, width 32 and {FEATURES} features; untrained."
    rows = [(name, *(estimate(cell[name]) for cell in times.values())) for name in HEADS]
    yield Table("Milliseconds by head", method, ("Head", *(f"K = {size}" for size in times)), rows)
    published = {size: Published.about(times) for size, times in PUBLISHED_SLOWDOWNS.items()}
    slowdowns = {size: estimate(cell["Resolvent"] / cell["DeepSets"]) for size, cell in times.items()}
    rows = [(size, *compared(slowdown, published.get(size))) for size, slowdown in slowdowns.items()]
    yield Table("The resolvent's time over DeepSets'", method, ("K", *COMPARED), rows)


def regret(lab: Lab) -> Iterator[Table]:
    (cost, method), (hit, _) = _trained(lab, "cost"), _trained(lab, "hit")
    rows: list[tuple[object, ...]] = [
        (name, picks.regret.mean(), picks.added_regret, hit[name].added_regret, hit[name].ns)
        for name, picks in cost.items()
    ]
    rows.insert(0, ("distance", cost["DeepSets"].floor_regret.mean(), None, None, hit["DeepSets"].floor_ns))
    columns = ("Head", "Trained for cost: regret", "Above distance's", "Trained for hit: regret above", "NS on hit")
    yield Table("Regret by head, on dial", f"{method}. The bounded operator trains at rate 0.001.", columns, rows)


def trade_off(lab: Lab) -> Iterator[Plot]:
    def panel(objective: str, label: str, figures: dict[str, Estimate]) -> Panel:
        curves = [Curve(name, [times[name].mean()], [figure]) for name, figure in figures.items()]
        return Panel(f"Dial, trained for {objective}", f"ms at K = 64 and batch {BATCH}", label, curves, log="x")

    times, (cost, _), (hit, _) = _times(lab)[64], _trained(lab, "cost"), _trained(lab, "hit")
    regrets = panel("cost", "regret above distance's", {name: picks.added_regret for name, picks in cost.items()})
    yield Plot("cost", [regrets, panel("hit", "NS", {name: picks.ns for name, picks in hit.items()})])


PARTS = (time, regret, trade_off)
