"""Two rooms and a door, seen as 16×16 pictures, and planned in a learned latent space. A state has 257 columns.

An autoencoder and a latent model are trained on a random walk when this file is loaded. The planner's cost is the
squared distance between latents, which says little of the way to a goal that is far off or behind the wall.
"""

from collections.abc import Callable
from copy import deepcopy
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.tasks.shooting import best_plan, smooth_plans
from resolvent import Reranker

DECISIONS, HORIZON, LATENT, STRIDE = 10, 2, 128, 0.15
PIXELS = np.stack(np.meshgrid(*2 * [np.linspace(0, 1, 16)]), -1).reshape(-1, 2)


def move(position: np.ndarray, action: np.ndarray) -> np.ndarray:
    """The wall at x = 0.5 is open where y > 0.6."""
    after = (position + STRIDE * action).clip(0, 1)
    is_blocked = ((position[..., 0] < 0.5) != (after[..., 0] < 0.5)) & (position[..., 1] + after[..., 1] < 1.2)
    after[..., 0] = np.where(is_blocked, position[..., 0], after[..., 0])
    return after


def picture(position: np.ndarray) -> Tensor:
    return torch.tensor(np.exp(-np.square(position[..., None, :] - PIXELS).sum(-1) / 0.08), dtype=torch.float32)


def network(*sizes: int) -> nn.Module:
    return nn.Sequential(nn.Linear(*sizes[:2]), nn.SiLU(), nn.Linear(*sizes[1:]))


def minimise(loss: Callable[[Tensor], Tensor], modules: list[nn.Module], count: int, steps: int) -> None:
    optimiser = torch.optim.Adam(nn.ModuleList(modules).parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=steps)
    for rows in torch.randint(count, (steps, 128)):
        optimiser.zero_grad()
        loss(rows).backward()
        optimiser.step()
        schedule.step()


def fit_dynamics(dynamics: nn.Module, before: np.ndarray, actions: np.ndarray, steps: int) -> None:
    with torch.no_grad():
        now, then = encoder(picture(before)), encoder(picture(move(before, actions)))
    given = torch.cat([now, 3 * torch.tensor(actions, dtype=torch.float32)], 1)
    minimise(lambda rows: (now[rows] + dynamics(given[rows]) - then[rows]).square().mean(), [dynamics], len(now), steps)


torch.manual_seed(0)
encoder, decoder = nn.Sequential(network(256, 64, LATENT), nn.Tanh()), nn.Linear(LATENT, 256)
dynamics = network(LATENT + 2, 64, LATENT)
walk, strides = np.random.default_rng(0).uniform([[[0]], [[-1]]], 1, (2, 4000, 2))
pictures = picture(walk)
minimise(
    lambda rows: (decoder(encoder(pictures[rows])) - pictures[rows]).square().mean(), [encoder, decoder], 4000, 400
)
fit_dynamics(dynamics, walk, strides, 1000)


@torch.no_grad()
def model(dynamics: nn.Module, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
    given = torch.tensor(np.concatenate([states[:, :LATENT], 3 * actions], 1), dtype=torch.float32)
    states = states.copy()
    states[:, :LATENT] += dynamics(given).numpy()
    states[:, -1] -= 1
    return states


def distance(states: np.ndarray) -> np.ndarray:
    return np.square(states[:, :LATENT] - states[:, LATENT:-1]).sum(1)


@torch.no_grad()
def episode(
    seed: int, reranker: Reranker, horizon: int = HORIZON, dynamics: nn.Module = dynamics, executed: list | None = None
) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    position, goal = rng.uniform(0, 1, (2, 2))
    for left in range(DECISIONS, -1, -1):
        state = np.append(encoder(picture(np.stack([position, goal]))).numpy(), np.float32(left))
        reranker.observe(state)
        if left:
            plans = smooth_plans(rng, min(horizon, left), 2)
            action = best_plan(reranker, state, plans, partial(model, dynamics), final_cost=distance)[0]
            if executed is not None:
                executed.append((position, action))
            position = move(position, action)
    miss = np.linalg.norm(position - goal)
    return {"cost": miss, "success": miss < 0.08}


@cache
def fine_tuned(episodes: int) -> Callable[..., dict[str, float]]:
    """Return the task with its model fine-tuned on the random walk and on so many of the plain planner's episodes."""
    executed, tuned = list(zip(walk, strides, strict=True)), deepcopy(dynamics)
    for seed in range(10**8, 10**8 + episodes):
        episode(seed, Reranker(), executed=executed)
    fit_dynamics(tuned, *map(np.array, zip(*executed, strict=True)), 2000)
    return partial(episode, dynamics=tuned)
