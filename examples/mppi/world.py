"""A boat on a whirlpool, steered by pytorch-mppi. Its model leaves out the current, and its position fix is noisy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from pytorch_mppi import MPPI
from torch import Tensor, nn

from resolvent import MppiCost

STEPS, HORIZON, CANDIDATES = 15, 5, 100
FIX_NOISE, GOAL_RADIUS = 0.05, 0.2
LEGS = {1: "replanning at every step", HORIZON: "executing each whole plan"}

Dynamics = Callable[[Tensor, Tensor], Tensor]


def still_water(position: Tensor, action: Tensor) -> Tensor:
    """The planner's model."""
    return position + action


@dataclass(frozen=True)
class World:
    whirl: float = 0.06  # radians a step, about the origin

    def step(self, position: Tensor, action: Tensor) -> Tensor:
        return position + action + self.whirl * torch.stack([-position[..., 1], position[..., 0]], -1)


@dataclass(frozen=True)
class Pilot:
    ranker: nn.Module | None = None
    model: Dynamics = still_water
    candidates: int = CANDIDATES
    leg: int = 1  # actions executed from each plan, which is refined as many times first

    def planner(self, goal: Tensor) -> MPPI:
        def distance(states: Tensor, actions: Tensor) -> Tensor:
            return (states[:, :, -1] - goal).norm(dim=-1)

        return MPPI(
            self.model,
            running_cost=lambda position, action: torch.zeros(len(position)),
            terminal_state_cost=distance if self.ranker is None else MppiCost(self.ranker, goal),  # the one change
            nx=2,
            noise_sigma=0.15**2 * torch.eye(2),
            num_samples=self.candidates,
            horizon=HORIZON,
            lambda_=0.02,
            u_max=torch.tensor([0.3, 0.3]),
        )


@dataclass(frozen=True)
class Step:
    before: Tensor
    after: Tensor
    goal: Tensor
    predicted: Tensor  # [K, 2]: where the planner thought that each candidate would end
    actions: Tensor  # [K, HORIZON, 2]


def voyage(world: World, pilot: Pilot, seed: int) -> Iterator[Step]:
    """The seed fixes the start, the goal and all noise, so that two pilots can be compared on the same voyage."""
    torch.manual_seed(seed)
    position, goal = 2 * torch.rand(2, 2) - 1
    planner = pilot.planner(goal)
    planner.shift_nominal_trajectory()
    for _ in range(STEPS // pilot.leg):
        before, fix = position, position + FIX_NOISE * torch.randn(2)
        for _ in range(pilot.leg):
            planner.command(fix, shift_nominal_trajectory=False)
        for _ in range(pilot.leg):
            position = world.step(position, planner.get_action_sequence()[0])
            planner.shift_nominal_trajectory()
        yield Step(before, position, goal, planner.states[0, :, -1], planner.actions[0])


def final_distances(world: World, pilot: Pilot, seeds: range) -> np.ndarray:
    last_steps = (list(voyage(world, pilot, seed))[-1] for seed in seeds)
    return np.array([(step.after - step.goal).norm().item() for step in last_steps])


def log_episodes(world: World, pilot: Pilot, seeds: range) -> dict[str, np.ndarray]:
    """One episode for each plan. Every candidate is executed, from where the boat really was."""
    rows = []
    for seed in seeds:
        for step in voyage(world, pilot, seed):
            realised = step.before
            for action in step.actions.unbind(1):
                realised = world.step(realised, action)
            rows.append((step.predicted, realised, step.goal, seed))  # a voyage is a group: its episodes are alike
    names = ("predicted", "realised", "goal", "group")
    return {name: np.stack(column) for name, column in zip(names, zip(*rows, strict=True), strict=True)}
