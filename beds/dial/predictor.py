"""Bed `dial`'s learned world model: an MLP that predicts one step. Only its training needs torch."""

from itertools import pairwise

import numpy as np
from threadpoolctl import threadpool_limits

from beds.bed import Floats
from beds.dial.world import ACTION, STATE, STEPS, step
from beds.kernels import compiled, half_tanh
from beds.sampling import across_threads

WIDTHS = (STATE + ACTION, 256, 256, STATE)
TRANSITIONS = 500_000
BATCH = 2048
LEARNING_RATE = 1e-2
ROWS = 256  # rollouts at a time, so that their activations stay in the processor's cache

Weights = dict[str, Floats]  # "weight0" [inputs, outputs], "bias0", and so on


def fit(steps: int) -> Weights:
    """Train on the transitions of random plans from random starts."""
    import torch  # a second and much memory, which a bed that is already prepared does not pay

    from beds.fitting import fit_in_place

    rng = np.random.default_rng(0)
    inputs, targets = map(torch.from_numpy, _transitions(rng))
    weights = {}
    for layer, shape in enumerate(pairwise(WIDTHS)):
        weights[f"weight{layer}"] = rng.uniform(-1, 1, shape).astype(np.float32) / shape[0] ** 0.5
        weights[f"bias{layer}"] = np.zeros(shape[1], np.float32)

    def loss(parameters: dict[str, torch.Tensor], rows: torch.Tensor) -> torch.Tensor:
        hidden = inputs[rows]
        for layer in range(len(WIDTHS) - 1):
            hidden = torch.nn.functional.gelu(hidden, approximate="tanh") if layer else hidden
            hidden = torch.addmm(parameters[f"bias{layer}"], hidden, parameters[f"weight{layer}"])
        return torch.nn.functional.mse_loss(hidden, targets[rows])

    fit_in_place(weights, loss, rng.integers(TRANSITIONS, size=(steps, BATCH)), LEARNING_RATE)
    return weights


def predict(weights: Weights, start: Floats, plans: Floats, goal: Floats) -> tuple[Floats, Floats]:
    """Each predicted end minus the goal, and the gradient of its length in the start (Jᵀn), both [N, K, 8]."""
    episodes, candidates = plans.shape[:2]
    plans = plans.reshape(-1, STEPS, ACTION)
    offsets, gradients = np.empty((2, len(plans), STATE), np.float32)

    def kernel(first: int, stop: int) -> None:
        slopes = np.empty((STEPS, 2, ROWS, WIDTHS[1]), np.float32)
        for chunk in range(first, stop):
            rows = np.arange(chunk * ROWS, min((chunk + 1) * ROWS, len(plans)))
            episode, used = rows // candidates, slopes[:, :, : len(rows)]
            offsets[rows] = offset = _forward(weights, start[episode], plans[rows], used) - goal[episode]
            gradients[rows] = _backward(weights, offset / np.linalg.norm(offset, axis=1, keepdims=True), used)

    with threadpool_limits(1, "blas"):  # BLAS's own threads would idle through every activation
        across_threads(-(-len(plans) // ROWS), kernel)
    return offsets.reshape(episodes, candidates, STATE), gradients.reshape(episodes, candidates, STATE)


def _transitions(rng: np.random.Generator) -> tuple[Floats, Floats]:
    actions = rng.standard_normal((STEPS, TRANSITIONS // STEPS, ACTION), np.float32)
    states = [rng.standard_normal((TRANSITIONS // STEPS, STATE), np.float32)]
    for action in actions:
        states.append(step(states[-1], action))
    return np.hstack([np.vstack(states[:-1]), actions.reshape(-1, ACTION)]), np.vstack(states[1:])


def _forward(weights: Weights, state: Floats, plans: Floats, slopes: Floats) -> Floats:
    for time in range(STEPS):
        hidden = np.hstack([state, plans[:, time]])
        for layer in range(2):
            hidden = hidden @ weights[f"weight{layer}"]
            _gelu(hidden, weights[f"bias{layer}"], slopes[time, layer])
        state = hidden @ weights["weight2"] + weights["bias2"]
    return state


def _backward(weights: Weights, gradient: Floats, slopes: Floats) -> Floats:
    for time in reversed(range(STEPS)):
        for layer in (1, 0):
            gradient = gradient @ weights[f"weight{layer + 1}"].T
            gradient *= slopes[time, layer]
        gradient = gradient @ weights["weight0"][:STATE].T
    return gradient


@compiled()
def _gelu(hidden: Floats, bias: Floats, slopes: Floats) -> None:
    """Add the bias and apply GELU, in its tanh form, in place. Keep its slope for the way back."""
    half, linear, cubic = np.float32(0.5), np.float32(0.7978846), np.float32(0.7978846 * 0.044715)
    for row in range(hidden.shape[0]):
        for unit in range(hidden.shape[1]):
            x = hidden[row, unit] + bias[unit]
            gate = half + half_tanh(x * (linear + cubic * x * x))
            gate = min(max(gate, np.float32(0)), np.float32(1))
            hidden[row, unit] = x * gate
            slopes[row, unit] = gate + (x + x) * (gate - gate * gate) * (linear + np.float32(3) * cubic * x * x)
