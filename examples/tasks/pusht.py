"""PushT under its own CEM, with a small learned model. It needs gym-pusht.

    daedalus improve examples/tasks/pusht.py --save reranker.safetensors

The block must be pushed 80 px in a random direction, in four plans. The planner counts only how near the block ends, so
it has no reason to walk around the block first. That is not the published PushT task.
"""

import numpy as np
import torch
from gym_pusht.envs.pusht import PushTEnv
from torch import nn

PLANS, HORIZON, CANDIDATES, ELITE, ITERATIONS = 4, 4, 64, 8, 3
UNIT = 60.0  # px. Also the longest move along an axis.
env = PushTEnv(obs_type="state")


def reset(rng):
    bearing, angle = rng.uniform(-np.pi, np.pi, 2)
    env.reset(options={"reset_to_state": [0, 0, 256, 256, angle]})
    env.agent.position = env.block.local_to_world(env.block.center_of_gravity) + tuple(100 * direction(bearing))
    return look()


def direction(angle):
    return np.array([np.cos(angle), np.sin(angle)])


def look():
    """Return the block's centre, the finger's offset from it and its velocity, and the way the block faces."""
    centre = env.block.local_to_world(env.block.center_of_gravity)
    lengths = np.array([*centre, *(env.agent.position - centre), *(env.agent.velocity / 4)]) / UNIT
    return torch.tensor([*lengths, *direction(env.block.angle)], dtype=torch.float32)


def step(move):
    env.step(np.array(env.agent.position) + UNIT * move.numpy())
    return look()


def predict(states, moves):
    """The network works in the block's frame. Points are complex numbers, so that a product turns them."""
    points = torch.view_as_complex(torch.cat([states, moves], -1).view(-1, 5, 2))
    facing = points[:, 3:4].sgn()
    change = network(torch.view_as_real(points[:, [1, 2, 4]] / facing).flatten(1))
    return states + torch.view_as_real(torch.view_as_complex(change.view(-1, 4, 2)) * facing).flatten(1)


def fit_network(rng):
    transitions = []
    for _ in range(150):
        state = reset(rng)
        for _ in range(12):
            move = (torch.tensor(rng.normal(0, 0.5, 2)).float() - 0.4 * state[2:4]).clamp(-1, 1)
            transitions.append((state, move, state := step(move)))
    before, moves, after = map(torch.stack, zip(*transitions, strict=True))
    optimiser = torch.optim.Adam(network.parameters(), 5e-3)
    for rows in torch.randint(len(before), (800, 128)):
        optimiser.zero_grad()
        (predict(before[rows], moves[rows]) - after[rows]).square().mean().backward()
        optimiser.step()


torch.manual_seed(0)  # each process trains the same model. Yours would load its weights here.
network = nn.Sequential(nn.Linear(6, 64), nn.SiLU(), nn.Linear(64, 64), nn.SiLU(), nn.Linear(64, 8))
fit_network(np.random.default_rng(0))


@torch.no_grad()
def episode(seed, reranker):
    rng, generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
    state = reset(rng)
    goal = state[:2] + torch.tensor(80 / UNIT * direction(rng.uniform(-np.pi, np.pi))).float()

    def describe(states, plans_left):
        return torch.cat([states[..., :2] - goal, states[..., 2:], torch.full_like(states[..., :1], plans_left)], -1)

    for left in range(PLANS, 0, -1):
        reranker.observe(describe(state, left))
        mean, spread = torch.zeros(HORIZON, 2), 0.6
        for _ in range(ITERATIONS):
            plans = (mean + spread * torch.randn(CANDIDATES, HORIZON, 2, generator=generator)).clamp(-1, 1)
            ends = state.expand(CANDIDATES, -1)
            for moves in plans.unbind(1):
                ends = predict(ends, moves)
            costs = reranker.costs(describe(ends, left - 1), (ends[:, :2] - goal).norm(dim=1))
            spread, mean = torch.std_mean(plans[costs.argsort()[:ELITE]], 0)
        for move in mean:
            state = step(move)
    reranker.observe(describe(state, 0))
    miss = UNIT * (state[:2] - goal).norm().item()
    return {"cost": miss, "success": miss < 15}


def stay_near(predicted, base_costs):
    """A hand-written term to compare with. As an arm, it is `examples/tasks/pusht.py:stay_near`."""
    return base_costs + 0.2 * predicted[:, 2:4].norm(dim=1)
