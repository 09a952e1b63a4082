"""Bed `dial`'s true dynamics, z' = 1.1 Q z + 0.5 tanh(C z + B a), and the compiled posterior over them."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from beds.bed import Floats
from beds.dial.matrices import ACTION_MIX, LINEAR, STATE_MIX
from beds.kernels import compiled, half_tanh
from beds.sampling import SPREAD, across_threads, spread_normals

STATE, ACTION, STEPS = 8, 4, 5
BLOCKS = 4
LANES = 128  # draws rolled out side by side; a constant, so that the compiler can lay out the vector loops
_PROJECTION = np.concatenate([LINEAR, STATE_MIX])


def step(state: Floats, action: Floats) -> Floats:
    return state @ LINEAR.T + np.tanh(state @ STATE_MIX.T + action @ ACTION_MIX.T) / 2


def roll(state: Floats, plans: Floats) -> Floats:
    """Return where `state` [..., 8] ends under `plans` [..., 5, 4]."""
    for action in np.moveaxis(plans, -2, 0):
        state = step(state, action)
    return state


def start_errors(normals: Floats, sigma: float, share: float) -> Floats:
    """Return each candidate's error [:, K, ...], from normals [:, 1 + K, ...] of which the first is shared."""
    return sigma * share**0.5 * normals[:, :1] + sigma * (1 - share) ** 0.5 * normals[:, 1:]


def posterior(
    start: Floats, plans: Floats, goal: Floats, sigma: float, share: float, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return each candidate's chance of ending nearest the goal, and its mean distance, both [N, K].

    `start` and `goal` are [N, 8], and `plans` [N, K, 5, 4]. The result is more exact than that of 2,048 plain draws.
    """
    if share == 1:  # with one error for all, spreading halves the variance, so one set of draws does the work of two
        errors = sigma * spread_normals((BLOCKS, 1), STATE, rng)
    else:
        normals = spread_normals((2 * BLOCKS, 1 + plans.shape[1]), STATE, rng)
        errors = start_errors(normals, sigma, share)
    errors = errors.reshape(*errors.shape[:2], SPREAD // LANES, LANES, STATE).transpose(0, 2, 1, 4, 3)
    errors = errors.reshape(BLOCKS, -1, errors.shape[2], STATE * LANES)  # block, batch, candidate or 1, state × lane
    start, plans, goal, errors = (np.ascontiguousarray(array, np.float32) for array in (start, plans, goal, errors))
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
    blocks, batches, groups, _ = errors.shape
    candidates, weight = plans.shape[1], np.float32(1 / (batches * LANES))
    pushes = np.empty((candidates, STEPS, STATE), np.float32)
    state = np.empty(STATE * LANES, np.float32)
    projected, projected_start = np.empty(2 * STATE * LANES, np.float32), np.empty(2 * STATE * LANES, np.float32)
    least, winner = np.empty(LANES, np.float32), np.zeros(LANES, np.int32)
    for episode in range(first, stop):
        for candidate, time, row in np.ndindex(pushes.shape):
            push = np.float32(0)
            for column in range(ACTION):
                push += ACTION_MIX[row, column] * plans[episode, candidate, time, column]
            pushes[candidate, time, row] = push
        for batch in range(batches):
            least[:] = 3e38
            for candidate in range(candidates):
                if candidate < groups:  # a start that all candidates share is projected once
                    own = (candidate + episode // blocks) % groups  # so no position always gets the same draws
                    _scatter(start[episode], errors[episode % blocks, batch, own], state)
                    _project(state, projected_start)
                _advance(projected_start, pushes[candidate, 0], state)
                for time in range(1, STEPS):
                    _project(state, projected)
                    _advance(projected, pushes[candidate, time], state)
                distances[episode, candidate] += weight * _compete(state, goal[episode], candidate, least, winner)
            for lane in range(LANES):
                chances[episode, winner[lane]] += weight


@compiled()
def _scatter(start: Floats, errors: Floats, state: Floats) -> None:
    for row in range(STATE):
        centre = start[row]
        for lane in range(LANES):
            state[row * LANES + lane] = centre - errors[row * LANES + lane]


@compiled()
def _project(state: Floats, projected: Floats) -> None:
    """Compute 1.1 Q z and C z. Taking one row at a time keeps its weights in registers, which doubles the speed."""
    for row in range(2 * STATE):
        for lane in range(LANES):
            total = np.float32(0)
            for column in range(STATE):
                total += _PROJECTION[row, column] * state[column * LANES + lane]
            projected[row * LANES + lane] = total


@compiled()
def _advance(projected: Floats, push: Floats, state: Floats) -> None:
    for row in range(STATE):
        offset = push[row]
        for lane in range(LANES):
            bend = half_tanh(projected[(STATE + row) * LANES + lane] + offset)
            state[row * LANES + lane] = projected[row * LANES + lane] + bend


@compiled()
def _compete(ends: Floats, goal: Floats, candidate: int, least: Floats, winner: NDArray[np.int32]) -> np.float32:
    """Note the lanes that this candidate leads, and return the sum of its distances."""
    total = np.float32(0)
    for lane in range(LANES):
        square = np.float32(0)
        for row in range(STATE):
            miss = ends[row * LANES + lane] - goal[row]
            square += miss * miss
        total += np.sqrt(square)
        winner[lane] += np.int32(square < least[lane]) * np.int32(candidate - winner[lane])
        least[lane] = min(least[lane], square)
    return total
