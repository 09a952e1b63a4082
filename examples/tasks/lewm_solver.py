"""stable-worldmodel's CEM solver and a tiny LeWM, steering a point to a goal that may lie behind a wall.

daedalus improve examples/tasks/lewm_solver.py --episodes 300 --save reranker.safetensors
"""

from types import SimpleNamespace

import torch
from gymnasium.spaces import Box
from stable_worldmodel import PlanConfig
from stable_worldmodel.solver import CEMSolver
from stable_worldmodel.wm.lewm import LeWM
from stable_worldmodel.wm.lewm.module import Embedder, Predictor
from torch import nn

from resolvent import SolverCost

PLANS, HORIZON, LATENT = 5, 2, 16


def move(position, action):
    """The wall at x = 0 is open where y > 0.3."""
    after = (position + 0.3 * action.clamp(-1, 1)).clamp(-1, 1)
    is_blocked = (position[..., :1] * after[..., :1] <= 0) & (position[..., 1:] < 0.3)
    return torch.cat([position[..., :1].where(is_blocked, after[..., :1]), after[..., 1:]], -1)


class Encoder(nn.Linear):
    """Takes the place of LeWM's vision transformer, as these "pixels" are only a position."""

    def forward(self, pixels, interpolate_pos_encoding):
        return SimpleNamespace(last_hidden_state=super().forward(pixels).sin()[:, None])


def trained_model():
    torch.manual_seed(0)  # each process trains the same model. Yours would load its weights here.
    predictor = Predictor(num_frames=1, depth=1, heads=1, dim_head=8, mlp_dim=64, input_dim=LATENT, hidden_dim=LATENT)
    model = LeWM(
        Encoder(2, LATENT).requires_grad_(False), predictor, Embedder(2, 8, LATENT), None, nn.Linear(LATENT, LATENT)
    )
    optimiser = torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(400):
        position, action = 2 * torch.rand(128, 1, 2) - 1, torch.randn(128, 1, 2)
        seen = model.encode({"pixels": torch.cat([position, move(position, action)], 1), "action": action})
        optimiser.zero_grad()
        (model.predict(seen["emb"][:, :1], seen["act_emb"]) - seen["emb"][:, 1:]).square().mean().backward()
        optimiser.step()
    return model.eval()


model = trained_model()


@torch.no_grad()
def episode(seed, reranker):
    position, goal = 2 * torch.rand(2, 1, 1, 2, generator=torch.Generator().manual_seed(seed)) - 1  # each [B, T, 2]

    def embed(position):
        return model.encode({"pixels": position})["emb"]

    def describe(latents, goal_latent, plans_left):
        """From latents [1, K, D] and the goal's [1, D] to states [1, K, 2D + 1]."""
        return torch.cat([latents, latents - goal_latent, torch.full_like(latents[..., :1], plans_left)], -1)

    # This is what calls reranker.costs.
    cost = SolverCost(model, reranker, features=lambda ends, goal: describe(ends, goal, left - 1))
    solver = CEMSolver(cost, num_samples=64, n_steps=2, topk=8, seed=seed)
    solver.configure(action_space=Box(-1, 1, (1, 2)), n_envs=1, config=PlanConfig(HORIZON, receding_horizon=HORIZON))
    for left in range(PLANS, -1, -1):
        reranker.observe(describe(embed(position), embed(goal)[0], left)[0, 0])
        if left:
            plan = solver.solve({"pixels": position, "goal": goal, "action": torch.zeros(1, 1, 2)})
            for action in plan["actions"][0]:
                position = move(position, action)
    miss = (position - goal).norm().item()
    return {"cost": miss, "success": miss < 0.2}
