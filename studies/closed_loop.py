"""Does a ranker that wins on logged episodes also steer better? The worked example's boat, under pytorch-mppi."""

import contextlib
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import nn

from beds.intervals import estimate, paired_difference
from examples.mppi.choose import ENTRANTS, choose_ranker
from examples.mppi.world import (
    CANDIDATES,
    FIX_NOISE,
    GOAL_RADIUS,
    LEGS,
    STEPS,
    Pilot,
    World,
    final_distances,
    log_episodes,
)
from resolvent import Distance, ShiftVote, endpoint_costs
from studies.lab import Lab
from studies.tables import Table

WORLDS = {"whirlpool": World(), "still water": World(whirl=0)}  # in still water, only the start is misjudged
PILOTS = ("distance", "winner", "shift vote", "true model")
RANKED = PILOTS[:3]
SET_SIZES = (100, 300, 1000)
FEATURES, OFFSET = 6, (0, 1)


@dataclass(frozen=True)
class Trial:
    world: World
    logged: int  # voyages to learn from
    paired: int  # further voyages, on which the pilots are compared
    probed: int  # of those, on which the top tenth is measured


def measure(trial: Trial, lab: Lab) -> dict[str, ArrayLike]:
    world, fresh = trial.world, range(trial.logged, trial.logged + trial.paired)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
        choice = choose_ranker(log_episodes(world, Pilot(), range(trial.logged)), Path(folder))
    vote = ShiftVote(FEATURES, choice.diagnosis["shared_error"] / 2**0.5, columns=OFFSET)  # its size along one axis
    pilots = (Pilot(), Pilot(choice.ranker), Pilot(vote), Pilot(model=world.step))
    rankers = (Distance(FEATURES, columns=OFFSET), choice.ranker, vote)
    probes = [log_episodes(world, Pilot(candidates=size), fresh[: trial.probed]) for size in SET_SIZES]
    return {
        "shared": choice.diagnosis["shared_fraction"]["value"],
        "rerank": choice.diagnosis["rerank"],
        "winner": f"{choice.name}, {choice.verdict['outcome']}",
        "costs": [choice.verdict["score"][name] for name in ("floor", "value")],
        "distances": [[final_distances(world, replace(pilot, leg=leg), fresh) for pilot in pilots] for leg in LEGS],
        "top_tenth": [[top_tenth(ranker, episodes) for episodes in probes] for ranker in rankers],
    }


def top_tenth(ranker: nn.Module, episodes: dict[str, np.ndarray]) -> np.ndarray:
    """For each voyage, the share of the adapter's lowest-cost tenth that really ends among the nearest tenth."""
    predicted, realised, goal = (torch.from_numpy(episodes[name]) for name in ("predicted", "realised", "goal"))
    tenth = predicted.shape[1] // 10
    elite = endpoint_costs(ranker, predicted, goal).topk(tenth, largest=False).indices
    true_rank = (realised - goal[:, None]).norm(dim=2).argsort().argsort()
    return (true_rank.gather(1, elite) < tenth).view(-1, STEPS * tenth).float().mean(1).numpy()


def boat(lab: Lab) -> Iterator[Table]:
    logged, paired, probed = (20, 20, 3) if lab.quick else (100, 1000, 50)
    worlds = dict(list(WORLDS.items())[: 1 if lab.quick else None])
    trials = [Trial(world, logged, paired, probed) for world in worlds.values()]
    cells = dict(zip(worlds, lab.cells(measure, trials), strict=True))
    yield Table(
        "From the log",
        f"{logged} voyages of {STEPS} plans, K = {CANDIDATES}, position noise {FIX_NOISE}. The winner is the better of "
        f"{' and '.join(ENTRANTS)} on the held-out voyages, and is plugged in whatever its verdict.",
        ("World", "Shared fraction", "Advice", "Winner", "Cost of the distance pick", "The winner's"),
        [
            (name, float(cell["shared"]), "re-rank" if cell["rerank"] else "keep", str(cell["winner"]), *cell["costs"])
            for name, cell in cells.items()
        ],
    )
    for at, manner in enumerate(LEGS.values()):
        yield Table(
            f"Closed loop, {manner}",
            f"{paired:,} new voyages, with the same starts, goals and noise for each pilot. A success ends within "
            f"{GOAL_RADIUS} of the goal. Changes are paired, against distance. The winner is one seed's weights.",
            ("Pilot", "Success", "Change in success", "Final distance", "Change in distance"),
            [row for name, cell in cells.items() for row in _against_distance(name, cell["distances"][at])],
        )
    yield Table(
        "The top tenth",
        f"The share of the adapter's lowest-cost tenth that really ends among the nearest tenth, on {probed} new "
        f"voyages of plain MPPI. A random order has 0.1. The winner was trained at K = {CANDIDATES}.",
        ("Ranker", *(f"K = {size:,}" for size in SET_SIZES)),
        [
            (f"{name}: {ranker}", *map(estimate, shares))
            for name, cell in cells.items()
            for ranker, shares in zip(RANKED, cell["top_tenth"], strict=True)
        ],
    )


def _against_distance(world: str, distances: np.ndarray) -> Iterator[tuple[object, ...]]:
    arrived = distances < GOAL_RADIUS
    for at, pilot in enumerate(PILOTS):
        gain, nearer = (paired_difference(each[at], each[0]) if at else None for each in (arrived, distances))
        yield f"{world}: {pilot}", estimate(arrived[at]), gain, estimate(distances[at]), nearer


PARTS = (boat,)
