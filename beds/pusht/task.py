"""The task behind the bed `pusht`: CEM plans with a learned model, and replans after every five moves."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from beds.fitting import Weights
from beds.pusht.models import predict, push_at_random
from beds.pusht.shapes import CANDIDATES, ELITE, FINGER_UNIT, GOAL_UNIT, HORIZON, ITERATIONS, LEVER, PLANS, SPEED_UNIT
from beds.pusht.world import State, World

GOAL_MOVES, LEAST_SHIFT = 14, 30.0  # a goal is where so many random moves left the block, at least so far away
NEAR_PIXELS, NEAR_ANGLE = 6.0, np.radians(6)  # an episode succeeds within both
DISTANCE = 8  # its column in `describe`


def episodes(
    seeds: Sequence[int], reranker: Any, weights: Weights, new_world: Callable[[State], World] = World
) -> dict[str, np.ndarray]:
    """Play one episode for each seed, and return their costs and successes. `weights` are the world models'."""
    starts, ends = zip(*map(problem, seeds), strict=True)
    worlds, goals, count = [new_world(start) for start in starts], np.array(ends, np.complex64), len(seeds)
    shape = (PLANS, ITERATIONS, CANDIDATES, HORIZON, 2)
    noise = np.stack([np.random.default_rng([seed, 1]).standard_normal(shape, np.float32) for seed in seeds], 2)
    states = np.array(starts, np.complex64)
    for left, draws in zip(range(PLANS, 0, -1), noise, strict=True):
        now = describe(states, goals, left)
        reranker.observe(now)
        mean, spread = np.zeros((count, 1, HORIZON, 2), np.float32), 0.5
        for draw in draws:
            moves = (mean + spread * draw).clip(-1, 1)
            moves[:, :1] = mean
            plans = moves.view(np.complex64)[..., 0]  # [episodes, candidates, horizon]
            stepwise, direct = (
                describe(_predicted(weights, model, states, plans), goals[:, None], left - 1)
                for model in ("stepwise", "direct")
            )
            turned = (plans * states[:, 3, None, None].conj()).view(np.float32)
            features = np.concatenate([direct[..., :-1], now[:, None, :-1].repeat(CANDIDATES, 1), turned], -1)
            realised = partial(_realised, worlds, plans, goals, left - 1)
            costs = reranker.costs(stepwise, stepwise[..., DISTANCE].copy(), features=features, realised=realised)
            elite = moves[np.arange(count)[:, None], costs.argsort(1)[:, :ELITE]]
            mean, spread = elite.mean(1, keepdims=True), elite.std(1, ddof=1, keepdims=True) + 0.02
        chosen = mean.view(np.complex64).reshape(count, HORIZON).tolist()
        states = np.array([world.run(plan) for world, plan in zip(worlds, chosen, strict=True)], np.complex64)
    reranker.observe(last := describe(states, goals, 0))
    is_near = abs(states[:, 2] - goals[:, 2]) < NEAR_PIXELS
    return {"cost": last[:, DISTANCE], "success": is_near & (abs(np.angle(states[:, 3] / goals[:, 3])) < NEAR_ANGLE)}


def describe(states: np.ndarray, goals: np.ndarray, plans_left: int) -> np.ndarray:
    """Return the columns [..., 10] that `PushT.features` names first. All but the last two are in the block's frame."""
    position, velocity, centre, facing = np.moveaxis(states, -1, 0)
    offset = (goals[..., 2] - centre) * (1 / GOAL_UNIT)
    turn = (goals[..., 3] - facing) * (LEVER / GOAL_UNIT)
    seen = [(position - centre) * (1 / FINGER_UNIT), velocity * (1 / SPEED_UNIT), offset, turn]
    points = (np.stack(seen, -1) * facing[..., None].conj()).view(np.float32)
    distance = np.sqrt(np.square(points[..., 4:]).sum(-1, keepdims=True))
    return np.concatenate([points, distance, np.full_like(distance, plans_left)], -1)


@lru_cache(maxsize=4096)  # every arm of a verdict plays the same seeds
def problem(seed: int) -> tuple[State, State]:
    """Return the start and the goal of the episode with this seed."""
    rng = np.random.default_rng([seed, 0])
    while True:
        start, *_, goal = push_at_random(rng, GOAL_MOVES)[0]
        if abs(goal[2] - start[2]) >= LEAST_SHIFT:
            return start, goal


def _predicted(weights: Weights, model: str, states: np.ndarray, plans: np.ndarray) -> np.ndarray:
    ends = predict(weights, model, states.repeat(CANDIDATES, 0), plans.reshape(-1, HORIZON))
    return ends.reshape(len(states), CANDIDATES, -1)


def _realised(worlds: list[World], plans: np.ndarray, goals: np.ndarray, plans_left: int) -> np.ndarray:
    spare, ends = World(worlds[0].state()), []
    for world, candidates in zip(worlds, plans.tolist(), strict=True):
        for plan in candidates:
            spare.copy_from(world)
            ends.append(spare.run(plan))
    return describe(np.array(ends, np.complex64).reshape(len(worlds), CANDIDATES, -1), goals[:, None], plans_left)
