"""Bed `push`'s planner: a learned world model, and the cross-entropy method (CEM) that searches it."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from beds.bed import Floats
from beds.fitting import Weights, fit_in_place, one_thread
from beds.ordering import nearest_first
from beds.push.world import LONGEST_MOVE, MOVES, straight_push

WIDTHS = (4 + 2 * MOVES, 128, 128, 128, 3)
BATCH, LEARNING_RATE = 256, 5e-3
LENGTH = 4.0  # cm; brings the network's inputs and outputs near 1
FIRST_SPREAD, ITERATIONS, ELITE_SHARE = 1.5, 3, 0.25
EPISODES = 64  # at a time, so that activations stay in the processor's cache


def fit(starts: Floats, plans: Floats, ends: Floats, steps: int) -> Weights:
    """Train the world model on rollouts whose true starts are known."""
    rng = np.random.default_rng(0)
    weights = {}
    for layer, (inputs, outputs) in enumerate(pairwise(WIDTHS)):
        weights[f"weight{layer}"] = rng.uniform(-1, 1, (outputs, inputs)).astype(np.float32) * (3 / inputs) ** 0.5
        weights[f"bias{layer}"] = np.zeros(outputs, np.float32)
    start, plan, end = map(torch.from_numpy, (starts, plans, ends))

    def loss(parameters: dict[str, Tensor], rows: Tensor) -> Tensor:
        return functional.smooth_l1_loss(_forward(parameters, start[rows], plan[rows]), end[rows], beta=0.2)

    fit_in_place(weights, loss, rng.integers(len(starts), size=(steps, BATCH)), LEARNING_RATE)
    return weights


def predict(weights: Weights, start: Floats, plans: Floats, goal: Floats) -> tuple[Floats, Floats]:
    """Return each plan's predicted end, and the gradient of its distance in the block's start, both [N, K, 3]."""
    parameters = {name: torch.tensor(array) for name, array in weights.items()}
    ends, slopes = np.empty((2, *plans.shape[:2], 3), np.float32)
    with torch.enable_grad(), one_thread():
        for first in range(0, len(plans), EPISODES):
            rows = slice(first, first + EPISODES)
            each = torch.tensor(start[rows, None]).repeat(1, plans.shape[1], 1).requires_grad_()
            end = _forward(parameters, each, torch.tensor(plans[rows]))
            (end[..., :2] - torch.tensor(goal[rows, None])).norm(dim=2).sum().backward()
            assert each.grad is not None
            ends[rows], slopes[rows] = end.detach(), each.grad[..., :3]
    return ends, slopes


def first_plans(start: Floats, goal: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Draw CEM's first population [N, count, MOVES, 2], around a straight push to the goal."""
    return _population(straight_push(start, goal)[:, None, None] / MOVES, FIRST_SPREAD, count, rng)


def propose(weights: Weights, start: Floats, goal: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Run CEM, and return its last population. Each population is drawn around the best plans of the one before."""
    plans = first_plans(start, goal, count, rng)
    for _ in range(ITERATIONS - 1):
        distance = np.linalg.norm(predict(weights, start, plans, goal)[0][..., :2] - goal[:, None], axis=2)
        elite = nearest_first(distance, plans)[0][:, : round(ELITE_SHARE * count)]
        plans = _population(elite.mean(1, keepdims=True), elite.std(1, keepdims=True, ddof=1), count, rng)
    return plans


def _population(mean: np.ndarray, spread: np.ndarray | float, count: int, rng: np.random.Generator) -> Floats:
    plans = mean + spread * rng.standard_normal((len(mean), count, MOVES, 2))
    return plans.clip(-LONGEST_MOVE, LONGEST_MOVE).astype(np.float32)


def _forward(parameters: dict[str, Tensor], start: Tensor, plan: Tensor) -> Tensor:
    block, angle, finger = start[..., :2], start[..., 2:3], start[..., 3:]
    path = (finger - block)[..., None, :] + functional.pad(plan, (0, 0, 1, 0)).cumsum(-2)  # seen from the block
    quarter = 4 * angle  # a square looks the same after a quarter turn
    hidden = torch.cat([path.flatten(-2) / LENGTH, quarter.sin(), quarter.cos()], -1)
    for layer in range(len(WIDTHS) - 1):
        hidden = functional.gelu(hidden) if layer else hidden
        hidden = functional.linear(hidden, parameters[f"weight{layer}"], parameters[f"bias{layer}"])
    return torch.cat([block + LENGTH * hidden[..., :2], hidden[..., 2:]], -1)
