"""On each bed, what training for hit, success or cost does to the other two."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from beds.bed import Bed, Episodes
from beds.chain import Chain
from beds.intervals import paired_difference
from beds.picks import picked
from beds.references.relay.candidate import Relay
from beds.references.vote.candidate import Vote
from beds.shift import Shift, ShiftWide
from beds.torus import Torus
from resolvent import DeepSets
from resolvent.objectives import OBJECTIVES, ObjectiveName
from studies.episodes import EXAM_SEED, TRAINING_SEED, dial_bed
from studies.lab import Cell, Lab
from studies.objectives.outcomes import STUDIED, valued
from studies.tables import Table
from studies.trials import Recipe, fit, scaled, scores_of

MOST_EPISODES = 16_000


@dataclass(frozen=True)
class Aim:
    bed: Bed
    head: partial
    recipe: Recipe
    test_episodes: int
    draws: int  # outcomes of each episode, behind its values
    objective: ObjectiveName = "hit"
    seed: int = 0


def aimed(aim: Aim, lab: Lab) -> Cell:
    """Under each objective, the value [2, N] of the ranker's picks and of the floor's."""

    def episodes(count: int, seed: int) -> dict[str, np.ndarray]:
        draw = partial(valued, aim.bed, count, aim.draws, np.random.default_rng(seed), lab.cache)
        return lab.cache.arrays("outcomes", (aim.bed.cache_key, count, aim.draws, seed), draw)

    training, exam = episodes(aim.recipe.episodes, TRAINING_SEED), episodes(aim.test_episodes, EXAM_SEED)
    labelled = Episodes(features=training["features"], expected=training[aim.objective])
    ranker = fit(aim.head, labelled, aim.objective, aim.recipe, aim.seed, lab.device)
    scores = scores_of(ranker, exam["features"], lab.device)
    return {name: np.stack([picked(scores, exam[name], None), exam[name][:, 0]]) for name in STUDIED}


def _aims(quick: bool) -> dict[str, Aim]:
    dial, aims = dial_bed(quick), {}
    heads: dict[Bed, partial] = {
        Shift(): partial(DeepSets, 2),
        ShiftWide(): partial(DeepSets, 2),
        dial: partial(Vote, list(dial.features)),
        Torus(): partial(DeepSets, len(Torus().features)),
        Chain(): partial(Relay, list(Chain().features)),
    }
    for bed, head in heads.items():
        recipe = Recipe.of(bed)
        aim = Aim(bed, head, replace(recipe, episodes=min(recipe.episodes, MOST_EPISODES)), 4000, draws=48)
        if quick:
            episodes, steps = (2000, 150) if isinstance(bed, Shift) else (200, 15)
            aim = Aim(bed, head, replace(recipe, episodes=episodes, steps=steps), episodes, draws=16)
        aims[bed.family] = aim
    return aims


def crossed(lab: Lab) -> Iterator[Table]:
    seeds, aims = 1 if lab.quick else 3, _aims(lab.quick)
    rows: list[tuple[object, ...]] = []
    for family, aim in aims.items():
        settings = [replace(aim, objective=each, seed=seed) for each, seed in product(STUDIED, range(seeds))]
        cells = replace(lab, device="cpu").cells(aimed, settings)  # the reference rankers are written for the CPU
        floors = {name: cells[0][name][1] for name in STUDIED}
        rows.append((f"{family}: distance", *(OBJECTIVES[name].sign * floor.mean() for name, floor in floors.items())))
        for objective in STUDIED:
            own = [cell for cell, setting in zip(cells, settings, strict=True) if setting.objective == objective]
            changes = [
                scaled(paired_difference(np.stack([cell[name][0] for cell in own]), floor), OBJECTIVES[name].sign)
                for name, floor in floors.items()
            ]
            rows.append((f"{family}: for {objective}", *changes))
    recipes = " ".join(f"{family}: {aim.head.func.__name__}, {aim.recipe}." for family, aim in aims.items())
    method = (
        f"A trained ranker's row is its change from distance. {seeds} seeds; {aim.test_episodes:,} test episodes; "
        f"values from {aim.draws} outcomes an episode. {recipes}"
    )
    yield Table("Each objective against the others", method, ("Bed and ranker", *STUDIED), rows)


PARTS = (crossed,)
