"""Bed `dial`'s true dynamics, z' = 1.1 Q z + 0.5 tanh(C z + B a): in NumPy, and compiled for many starts at once."""

import numpy as np

from beds.bed import Floats
from beds.dial.matrices import ACTION_MIX, LINEAR, STATE_MIX
from beds.kernels import compiled, half_tanh

STATE, ACTION, STEPS = 8, 4, 5
LANES = 128  # starts rolled out side by side; a constant, so that the compiler can lay out the vector loops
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


def in_lanes(draws: np.ndarray) -> Floats:
    """Lay `draws` [..., count, width] out as the kernels read them: [..., count / LANES, width × LANES]."""
    batches = draws.reshape(*draws.shape[:-2], -1, LANES, draws.shape[-1]).swapaxes(-1, -2)
    return np.ascontiguousarray(batches, np.float32).reshape(*batches.shape[:-2], -1)


@compiled()
def mix_actions(plans: Floats) -> Floats:
    """Return B a [K, 5, 8] for every action of `plans` [K, 5, 4]."""
    pushes = np.zeros((len(plans), STEPS, STATE), np.float32)
    for candidate, time, row in np.ndindex(pushes.shape):
        for column in range(ACTION):
            pushes[candidate, time, row] += ACTION_MIX[row, column] * plans[candidate, time, column]
    return pushes


@compiled()
def project(state: Floats, projected: Floats) -> None:
    """Compute 1.1 Q z and C z. Taking one row at a time keeps its weights in registers, which doubles the speed."""
    for row in range(2 * STATE):
        for lane in range(LANES):
            total = np.float32(0)
            for column in range(STATE):
                total += _PROJECTION[row, column] * state[column * LANES + lane]
            projected[row * LANES + lane] = total


@compiled()
def roll_lanes(projected_start: Floats, pushes: Floats, projected: Floats, state: Floats) -> None:
    """Leave in `state` the ends of one plan's `pushes` [5, 8]. `projected` is working space, and may be the start."""
    _advance(projected_start, pushes[0], state)
    for time in range(1, STEPS):
        project(state, projected)
        _advance(projected, pushes[time], state)


@compiled()
def _advance(projected: Floats, push: Floats, state: Floats) -> None:
    for row in range(STATE):
        offset = push[row]
        for lane in range(LANES):
            bend = half_tanh(projected[(STATE + row) * LANES + lane] + offset)
            state[row * LANES + lane] = projected[row * LANES + lane] + bend


@compiled()
def subtract(start: Floats, errors: Floats, state: Floats) -> None:
    """Set each lane of `state` to `start` [8] less that lane's error."""
    for row in range(STATE):
        centre = start[row]
        for lane in range(LANES):
            state[row * LANES + lane] = centre - errors[row * LANES + lane]


@compiled(inline="always")
def squared_miss(ends: Floats, goal: Floats, lane: int) -> np.float32:
    square = np.float32(0)
    for row in range(STATE):
        miss = ends[row * LANES + lane] - goal[row]
        square += miss * miss
    return square
