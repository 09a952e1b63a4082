"""Bed `torus`'s dynamics, the standard map p' = p + 1.5 sin θ, θ' = θ + p', and the compiled posterior over them."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from beds.bed import Floats
from beds.kernels import compiled
from beds.sampling import across_threads, sobol_normals

Doubles = NDArray[np.float64]

TURN = 2 * np.pi
KICK = 1.5
GOAL = (0.5, 1.0)  # (θ, p), as are all points here
RADIUS = (np.pi / 2) ** 0.5  # an eighth of the torus
BLOCKS = 16


def roll(starts: Doubles, lead: int) -> Doubles:
    """Return the offset [..., 2] from the goal after `lead` steps, the short way round."""
    angle, momentum = starts[..., 0], starts[..., 1]
    for _ in range(lead):
        momentum = _wrap(momentum + KICK * np.sin(angle))
        angle = _wrap(angle + momentum)
    return _wrap(np.stack([angle, momentum], -1) - GOAL)


def jacobian(starts: Doubles, lead: int) -> Doubles:
    """Return the derivative [..., 2, 2] of `roll` in the start."""
    by_angle, by_momentum = np.eye(2)
    for _ in range(lead):
        by_momentum = by_momentum + KICK * np.cos(starts[..., :1]) * by_angle
        by_angle = by_angle + by_momentum
        starts = roll(starts, 1) + GOAL
    return np.stack([by_angle, by_momentum], -2)


def posterior(starts: Doubles, lead: int, noise: float, rng: np.random.Generator, draws: int = 256) -> Floats:
    """Return the chance [N, K] that each of `starts` [N, K, 2], seen with `noise`, ends within RADIUS of the goal.

    `draws` is a power of two.
    """
    errors = sobol_normals(BLOCKS, draws, 2, rng) * np.float32(noise / TURN)
    chances = np.empty(starts.shape[:2], np.float32)
    across_threads(len(starts), partial(_count_successes, np.ascontiguousarray(starts, float), errors, lead, chances))
    return chances


def _wrap(angles: Doubles) -> Doubles:
    return angles - TURN * np.rint(angles / TURN)


@compiled()
def _count_successes(starts: Doubles, errors: Floats, lead: int, chances: Floats, first: int, stop: int) -> None:
    """Fill in `chances`. Angles are in turns, in float32, whose rounding acts as a negligible start error of 1e-6."""
    blocks, _, draws = errors.shape
    angles, momenta = np.empty(draws, np.float32), np.empty(draws, np.float32)
    for episode in range(first, stop):
        for candidate in range(starts.shape[1]):
            angle, momentum = starts[episode, candidate, 0] / TURN, starts[episode, candidate, 1] / TURN
            for draw in range(draws):
                angles[draw] = _fraction(np.float32(angle) + errors[episode % blocks, 0, draw])
                momenta[draw] = np.float32(momentum) + errors[episode % blocks, 1, draw]
            for _ in range(lead):
                for draw in range(draws):
                    momenta[draw] = _fraction(momenta[draw] + np.float32(KICK) * _sine(angles[draw]))
                    angles[draw] = _fraction(angles[draw] + momenta[draw])
            successes = np.float32(0)
            for draw in range(draws):
                across = _fraction(angles[draw] - np.float32(GOAL[0] / TURN))
                up = _fraction(momenta[draw] - np.float32(GOAL[1] / TURN))
                successes += np.float32(across * across + up * up < np.float32((RADIUS / TURN) ** 2))
            chances[episode, candidate] = successes / draws


@compiled()
def _fraction(turns: np.float32) -> np.float32:
    return turns - np.rint(turns)


@compiled()
def _sine(turns: np.float32) -> np.float32:
    """Return sin(2πx) / 2π for |x| ≤ 1/2, by a polynomial that is right to single precision."""
    square = turns * turns
    fitted = np.float32(10.670386) + square * (np.float32(-6.0676517) + square * np.float32(1.9474088))
    fitted = np.float32(3.9999983) + square * (np.float32(-10.318761) + square * fitted)
    return turns * (np.float32(0.25) - square) * fitted
