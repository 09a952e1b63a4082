"""Two learned world models of the block: one predicts a move at a time, and the other a whole plan at once.

Both work in the block's frame. The finger's own motion is known, as a robot's is. States are [..., 4], as in `world`.
"""

from itertools import pairwise
from typing import Any

import numpy as np
import torch

from beds.fitting import Weights, fit_in_place
from beds.pusht.shapes import FINGER_UNIT, HORIZON, SPEED_UNIT
from beds.pusht.world import REACH, TICK, TICKS, State, World, finger_velocity

MOVES = {"stepwise": 1, "direct": HORIZON}  # that each model predicts at once
WIDTHS = {"stepwise": 48, "direct": 96}
SHIFT_UNIT, TURN_UNIT = 10.0, 0.2  # pixels and radians in one unit of a model's output
RUN_LENGTH = 20


def push_at_random(rng: np.random.Generator, moves: int) -> tuple[list[State], list[complex]]:
    """Return the states and moves of a finger that wanders towards the block."""
    centre, (facing, bearing) = complex(*rng.uniform(190, 320, 2)), np.exp(2j * np.pi * rng.random(2)).tolist()
    states: list[State] = [(centre + 100 * bearing, 0j, centre, facing)]
    world, made = World(states[0]), []
    for noise in (0.5 * rng.standard_normal((moves, 2))).view(complex).ravel().tolist():
        towards = states[-1][2] - states[-1][0]
        move = 0.45 * towards / abs(towards) + noise
        made.append(complex(min(max(move.real, -1), 1), min(max(move.imag, -1), 1)))
        states.append(world.run(made[-1:]))
    return states, made


def fit_models(runs: int, steps: int) -> Weights:
    """Return both models' weights, fitted to `runs` of random pushing."""
    rng = np.random.default_rng(0)
    pushes = [push_at_random(rng, RUN_LENGTH) for _ in range(runs)]
    states, moves = (np.array(each, np.complex64) for each in zip(*pushes, strict=True))
    weights: Weights = {}
    for name, count in MOVES.items():
        before, after = states[:, :-count].reshape(-1, 4), states[:, count:].reshape(-1, 4)
        plans = np.lib.stride_tricks.sliding_window_view(moves, count, 1).reshape(-1, count)
        shift = (after[:, 2] - before[:, 2]) / before[:, 3] / SHIFT_UNIT
        targets = np.column_stack([shift.real, shift.imag, np.angle(after[:, 3] / before[:, 3]) / TURN_UNIT])
        weights |= _fit(name, _inputs(before, plans), targets, steps, rng)
    return weights


def predict(weights: Weights, name: str, states: np.ndarray, plans: np.ndarray) -> np.ndarray:
    """Return the states [N, 4] in which the model `name` expects `plans` [N, HORIZON] to end."""
    for moves in np.split(plans, HORIZON // MOVES[name], 1):
        change = _network(weights, name, _inputs(states, moves))
        position, velocity, centre, facing = states.T
        for move in moves.T:
            position, velocity = position + _DRIFT * velocity + _MOVED * move, _KEPT * velocity + _GAINED * move
        shift, turn = SHIFT_UNIT * (change[:, 0] + 1j * change[:, 1]), TURN_UNIT * change[:, 2]
        states = np.stack([position, velocity, centre + shift * facing, facing * (np.cos(turn) + 1j * np.sin(turn))], 1)
    return states


def _inputs(states: np.ndarray, moves: np.ndarray) -> np.ndarray:
    finger = (states[:, 0] - states[:, 2]) * (1 / FINGER_UNIT)
    return (np.column_stack([finger, states[:, 1] * (1 / SPEED_UNIT), moves]) * states[:, 3:].conj()).view(np.float32)


def _network(weights: dict[str, Any], name: str, inputs: Any) -> Any:
    """Run an MLP, on NumPy arrays or on tensors."""
    for layer in range(3):
        inputs = (inputs.clip(0, np.inf) if layer else inputs) @ weights[f"{name}.weight{layer}"]
        inputs += weights[f"{name}.bias{layer}"]
    return inputs


def _fit(name: str, inputs: np.ndarray, targets: np.ndarray, steps: int, rng: np.random.Generator) -> Weights:
    weights: Weights = {}
    for layer, shape in enumerate(pairwise((inputs.shape[1], WIDTHS[name], WIDTHS[name], 3))):
        weights[f"{name}.weight{layer}"] = rng.normal(0, shape[0] ** -0.5, shape).astype(np.float32)
        weights[f"{name}.bias{layer}"] = np.zeros(shape[1], np.float32)
    given, wanted = torch.from_numpy(inputs), torch.from_numpy(targets)

    def loss(parameters: dict[str, torch.Tensor], rows: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.smooth_l1_loss(_network(parameters, name, given[rows]), wanted[rows])

    fit_in_place(weights, loss, rng.integers(len(inputs), size=(steps, 256)), 1e-2)
    return weights


def _finger_response(velocity: complex, move: complex) -> tuple[float, float]:
    """Return how far the finger goes in one move, and its velocity then. Both are linear in the arguments."""
    position = 0j
    for _ in range(TICKS):
        velocity = finger_velocity(position, velocity, REACH * move)
        position += TICK * velocity
    return position.real, velocity.real


(_DRIFT, _KEPT), (_MOVED, _GAINED) = _finger_response(1, 0), _finger_response(0, 1)
