"""Bed `dial`'s posterior when each candidate also has a start error of its own, by importance sampling.

A candidate wins mostly when its own error carries it towards the goal, so such errors are drawn more often, and get a
weight w below 1. Given the shared error, candidates are independent. So candidate i's chance is the mean of

    w_i × the product of (1 − w_j) over the candidates j that end nearer,

whatever the draws favour: the approximations in this file change only the variance. With every w at 1 it is a count.
"""

import math
from functools import partial

import numpy as np

from beds.bed import Floats
from beds.dial.matrices import LINEAR, STATE_MIX
from beds.dial.world import LANES, STATE, STEPS, in_lanes, mix_actions, project, roll_lanes, squared_miss, subtract
from beds.kernels import compiled
from beds.sampling import across_threads, sobol_normals

BLOCKS = 2  # of draws, which episodes take in turn
SOBOL_POINTS, MOST_SETS = 512, 4
PLAIN_SHARE = 0.3  # of own errors are not tilted, which keeps every weight below 1 / PLAIN_SHARE
RIVALS = 8  # compared in one pass over the lanes

# A linear model of the rollout, from which the tilt is worked out. The variances are those of one axis of an end.
JACOBIAN = np.linalg.matrix_power(LINEAR + np.float32(0.2) * STATE_MIX, STEPS)  # tanh / 2 has a mean slope near 0.2
GROWTH, ACTION_VARIANCE, GOAL_VARIANCE = 1.1**STEPS, 0.38, 0.6
WINNING_LEAD = 2.3  # standard deviations by which the best of 63 lies below their mean


def chances(
    start: Floats, plans: Floats, goal: Floats, shared_sigma: float, own_sigma: float, rng: np.random.Generator
) -> Floats:
    """Return each candidate's chance [N, K] of ending nearest the goal, more exactly than 2,048 plain draws give it."""
    sets = _sobol_sets(shared_sigma, own_sigma)
    shared = sobol_normals(MOST_SETS * BLOCKS, SOBOL_POINTS, STATE, rng).swapaxes(1, 2).reshape(BLOCKS, -1, STATE)
    shared = in_lanes(shared_sigma * shared[:, : sets * SOBOL_POINTS])
    own, weights = _tilted_normals((BLOCKS, plans.shape[1], sets * SOBOL_POINTS), *_tilt(shared_sigma, own_sigma), rng)
    draws, totals = (shared, in_lanes(own_sigma * own), in_lanes(weights)), np.zeros(plans.shape[:2], np.float32)
    across_threads(len(start), partial(_tally, start, plans, goal, *draws, totals))
    totals.clip(0, out=totals)  # a weight above 1 can take a hopeless candidate just below 0
    totals /= totals.sum(1, keepdims=True)
    return totals


def _sobol_sets(shared_sigma: float, own_sigma: float) -> int:
    """Return how many sets of draws do better than 2,048 plain ones. The limits were measured over `q` and `share`.

    Tilting helps as far as errors, and not actions, decide who wins: most where both kinds of error are large.
    """
    sigma = math.hypot(shared_sigma, own_sigma)
    if sigma > 1.1:
        return 1 if own_sigma > 0.35 else 2 if own_sigma > 0.15 else 3
    return 3 if sigma > 0.35 else MOST_SETS


def _tilt(shared_sigma: float, own_sigma: float) -> tuple[float, float]:
    """Return the mean towards the goal, and the scale, of a winner's own error, in units of `own_sigma`.

    Under the linear model an end is normal. Weighting it by exp(−rate × miss² / 2) leaves it normal, and the rate is
    the one that lowers miss² by WINNING_LEAD.
    """
    own = GROWTH * own_sigma
    variance = own**2 + ACTION_VARIANCE
    common_miss = math.sqrt(STATE * ((GROWTH * shared_sigma) ** 2 + GOAL_VARIANCE))
    rate = 2 * WINNING_LEAD / math.sqrt(2 * STATE * variance**2 + 4 * variance * common_miss**2)
    pull = rate / (1 + rate * variance)
    return pull * own * common_miss, math.sqrt(1 - pull * own**2)


def _tilted_normals(
    shape: tuple[int, ...], shift: float, scale: float, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Draw [*shape, 8] from a mixture of the standard normal and one that is scaled, and shifted along axis 0.

    Return them with their weights [*shape, 1]: the standard normal's density over the mixture's.
    """
    mean, draws = shift * np.eye(STATE, dtype=np.float32)[0], rng.standard_normal((*shape, STATE), np.float32)
    tilted = rng.random(shape) > PLAIN_SHARE
    draws[tilted] = mean + scale * draws[tilted]
    exponent = (np.square(draws) - np.square((draws - mean) / scale)).sum(-1, keepdims=True) / 2
    return draws, 1 / (PLAIN_SHARE + (1 - PLAIN_SHARE) * np.exp(exponent) / scale**STATE)


@compiled()
def _tally(
    start: Floats,
    plans: Floats,
    goal: Floats,
    shared: Floats,
    own: Floats,
    own_weights: Floats,
    totals: Floats,
    first: int,
    stop: int,
) -> None:
    candidates = plans.shape[1]
    centre, mirror = np.empty(STATE * LANES, np.float32), np.empty(STATE * LANES, np.float32)
    state, projected = np.empty(STATE * LANES, np.float32), np.empty(2 * STATE * LANES, np.float32)
    padded = -(-candidates // RIVALS) * RIVALS  # with rivals of no weight
    misses, weights = np.zeros(padded * LANES, np.float32), np.zeros(padded * LANES, np.float32)
    idle = np.zeros((STEPS, STATE), np.float32)
    for episode in range(first, stop):
        pushes, block, target = mix_actions(plans[episode]), episode % BLOCKS, goal[episode]
        for batch in range(shared.shape[1]):
            subtract(start[episode], shared[block, batch], centre)
            project(centre, projected)
            roll_lanes(projected, idle, projected, state)
            _aim(state, target, mirror)
            for candidate in range(candidates):
                draw = (candidate + episode // BLOCKS) % candidates  # so no position always gets the same draws
                _add_reflected(centre, own[block, draw, batch], mirror, state)
                project(state, projected)
                roll_lanes(projected, pushes[candidate], projected, state)
                weight = own_weights[block, draw, batch]
                for lane in range(LANES):
                    misses[candidate * LANES + lane] = squared_miss(state, target, lane)
                    weights[candidate * LANES + lane] = weight[lane]
            _add_wins(misses, weights, totals[episode])


@compiled()
def _aim(ends: Floats, goal: Floats, mirror: Floats) -> None:
    """Find the reflection I − m mᵀ that takes axis 0 to the change of start that best brings each end to the goal."""
    for row in range(STATE):
        for lane in range(LANES):
            total = np.float32(0)
            for column in range(STATE):
                total += JACOBIAN[column, row] * (goal[column] - ends[column * LANES + lane])
            mirror[row * LANES + lane] = total
    for lane in range(LANES):
        others = np.float32(0)
        for row in range(1, STATE):
            others += mirror[row * LANES + lane] ** 2
        mirror[lane] -= np.sqrt(mirror[lane] ** 2 + others)
        factor = np.sqrt(np.float32(2) / (mirror[lane] ** 2 + others + np.float32(1e-30)))
        for row in range(STATE):
            mirror[row * LANES + lane] *= factor


@compiled()
def _add_reflected(centre: Floats, errors: Floats, mirror: Floats, state: Floats) -> None:
    for lane in range(LANES):
        along = np.float32(0)
        for row in range(STATE):
            along += mirror[row * LANES + lane] * errors[row * LANES + lane]
        for row in range(STATE):
            at = row * LANES + lane
            state[at] = centre[at] + errors[at] - along * mirror[at]


@compiled()
def _add_wins(misses: Floats, weights: Floats, totals: Floats) -> None:
    """Add the formula at the top of this file, summed over the lanes, to each candidate's total."""
    wins = np.empty(LANES, np.float32)
    for candidate in range(len(totals)):
        ours = misses[candidate * LANES :]
        for lane in range(LANES):
            wins[lane] = weights[candidate * LANES + lane]
        for group in range(0, len(misses), RIVALS * LANES):
            theirs, their_weights = misses[group:], weights[group:]
            for lane in range(LANES):
                win = wins[lane]
                for rival in range(RIVALS):
                    weight = their_weights[rival * LANES + lane]
                    win -= win * (weight if theirs[rival * LANES + lane] < ours[lane] else np.float32(0))
                wins[lane] = win
        totals[candidate] += wins.sum()
