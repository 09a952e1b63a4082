"""Log a planner's episodes, diagnose them, make them a bed, grade rankers on it, and plug the winner in."""

import argparse
from pathlib import Path

import torch

from examples.mppi.choose import choose_ranker
from examples.mppi.world import GOAL_RADIUS, LEGS, Pilot, World, final_distances, log_episodes


def main() -> None:
    options = argparse.ArgumentParser(prog="python -m examples.mppi", description=__doc__)
    options.add_argument("--out", type=Path, default="build/mppi", help="for the log, bed and weights (%(default)s)")
    options.add_argument("--logged", type=int, default=100, help="voyages to learn from (%(default)s)")
    options.add_argument("--trials", type=int, default=100, help="further voyages, to compare on (%(default)s)")
    arguments = options.parse_args()
    torch.set_num_threads(1)

    world, trials = World(), range(arguments.logged, arguments.logged + arguments.trials)
    choice = choose_ranker(log_episodes(world, Pilot(), range(arguments.logged)), arguments.out)
    for leg, manner in LEGS.items():
        for name, ranker in (("distance", None), (choice.name, choice.ranker)):
            arrived = (final_distances(world, Pilot(ranker, leg=leg), trials) < GOAL_RADIUS).sum()
            print(f"MPPI with {name}, {manner}, arrives in {arrived} of {len(trials)} voyages.")


if __name__ == "__main__":
    main()
