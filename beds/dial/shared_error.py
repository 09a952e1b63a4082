"""Bed `dial`'s posterior when all candidates have the same start error: roll each draw out, and count the winners."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from beds.bed import Floats
from beds.dial.world import LANES, STATE, in_lanes, mix_actions, project, roll_lanes, squared_miss, subtract
from beds.kernels import compiled
from beds.sampling import across_threads, spread_normals

BLOCKS = 4  # of draws. Episodes take them in turn, so that one block's error is not common to all


def posterior(
    start: Floats, plans: Floats, goal: Floats, sigma: float, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return each candidate's chance of ending nearest the goal, and its mean distance, both [N, K].

    `start` and `goal` are [N, 8], and `plans` [N, K, 5, 4]. The result is more exact than that of 2,048 plain draws.
    """
    errors = in_lanes(sigma * spread_normals((BLOCKS,), STATE, rng))
    chances, distances = np.zeros((2, *plans.shape[:2]), np.float32)
    across_threads(len(start), partial(_tally, start, plans, goal, errors, chances, distances))
    return chances, distances


@compiled()
def _tally(
    start: Floats,
    plans: Floats,
    goal: Floats,
    errors: Floats,
    chances: Floats,
    distances: Floats,
    first: int,
    stop: int,
) -> None:
    weight = np.float32(1 / (errors.shape[1] * LANES))
    state = np.empty(STATE * LANES, np.float32)
    projected, projected_start = np.empty(2 * STATE * LANES, np.float32), np.empty(2 * STATE * LANES, np.float32)
    least, winner = np.empty(LANES, np.float32), np.zeros(LANES, np.int32)
    for episode in range(first, stop):
        pushes = mix_actions(plans[episode])
        for batch in errors[episode % BLOCKS]:
            subtract(start[episode], batch, state)
            project(state, projected_start)
            least[:] = 3e38
            for candidate in range(len(pushes)):
                roll_lanes(projected_start, pushes[candidate], projected, state)
                distances[episode, candidate] += weight * _compete(state, goal[episode], candidate, least, winner)
            for lane in range(LANES):
                chances[episode, winner[lane]] += weight


@compiled()
def _compete(ends: Floats, goal: Floats, candidate: int, least: Floats, winner: NDArray[np.int32]) -> np.float32:
    """Note the lanes that this candidate leads, and return the sum of its distances."""
    total = np.float32(0)
    for lane in range(LANES):
        square = squared_miss(ends, goal, lane)
        total += np.sqrt(square)
        winner[lane] += np.int32(square < least[lane]) * np.int32(candidate - winner[lane])
        least[lane] = min(least[lane], square)
    return total
