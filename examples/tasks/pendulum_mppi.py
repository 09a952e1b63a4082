"""Gymnasium's pendulum under pytorch-mppi, whose horizon is too short to find the swing-up.

daedalus improve examples/tasks/pendulum_mppi.py --episodes 200 --save reranker.safetensors
"""

import gymnasium
import torch
from pytorch_mppi import MPPI

from resolvent import MppiCost

DECISIONS, REPEAT, HORIZON = 25, 4, 2  # each action is held for four of the environment's steps
env = gymnasium.make("Pendulum-v1")


def dynamics(state, torque):
    """A state is the cosine and sine of the angle, the angular speed, and the decisions that are left."""
    angle, speed = torch.atan2(state[:, 1], state[:, 0]), state[:, 2]
    for _ in range(REPEAT):
        speed = (speed + 0.75 * angle.sin() + 0.15 * torque[:, 0]).clamp(-8, 8)
        angle = angle + 0.05 * speed
    return torch.stack([angle.cos(), angle.sin(), speed, state[:, 3] - 1], 1)


def plan_cost(states, torques):
    """Return the whole cost [M, K] of rollouts [M, K, T, 4]. The reranker would not see a running cost."""
    return REPEAT * (torch.atan2(states[..., 1], states[..., 0]) ** 2 + 0.1 * states[..., 2] ** 2).sum(2)


def episode(seed, reranker):
    torch.manual_seed(seed)  # MPPI draws from torch's global generator
    planner = MPPI(
        dynamics,
        running_cost=lambda state, torque: torch.zeros(len(state)),
        terminal_state_cost=MppiCost(reranker, base_cost=plan_cost),  # it calls reranker.costs
        nx=4,
        noise_sigma=2 * torch.eye(1),
        num_samples=64,
        horizon=HORIZON,
        lambda_=0.1,
        u_max=torch.tensor([2.0]),
    )
    seen, cost = env.reset(seed=seed)[0], 0.0
    for left in range(DECISIONS, 0, -1):
        state = torch.tensor([*seen, left], dtype=torch.float32)
        reranker.observe(state, cost_so_far=cost)
        torque = planner.command(state).numpy()
        for _ in range(REPEAT):
            seen, reward, *_ = env.step(torque)
            cost -= reward
    reranker.observe([*seen, 0], cost_so_far=cost)
    return {"cost": cost, "success": seen[0] > 0.95}
