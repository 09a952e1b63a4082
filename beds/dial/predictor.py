"""Bed `dial`'s learned world model: an MLP that predicts the next state from a state and an action."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from beds.bed import Floats
from beds.dial.world import ACTION, STATE, STEPS, step
from beds.fitting import Weights, fit_in_place, one_thread
from beds.kernels import compiled, half_tanh
from beds.sampling import across_threads

WIDTHS = (STATE + ACTION, 256, 256, STATE)
TRANSITIONS = 500_000
BATCH = 2048
LEARNING_RATE = 1e-2
EPISODES = 16  # at a time, so that their activations stay in the processor's cache


def fit(steps: int) -> Weights:
    """Train the model for `steps` steps, on the transitions of random plans from random starts."""
    rng = np.random.default_rng(0)
    inputs, targets = map(torch.from_numpy, _transitions(rng))
    weights = {}
    for layer, shape in enumerate(pairwise(WIDTHS)):
        weights[f"weight{layer}"] = rng.uniform(-1, 1, shape).astype(np.float32) / shape[0] ** 0.5
        weights[f"bias{layer}"] = np.zeros(shape[1], np.float32)

    def loss(parameters: dict[str, Tensor], rows: Tensor) -> Tensor:
        return functional.mse_loss(_forward(parameters, inputs[rows]), targets[rows])

    fit_in_place(weights, loss, rng.integers(TRANSITIONS, size=(steps, BATCH)), LEARNING_RATE)
    return weights


def predict(weights: Weights, start: Floats, plans: Floats, goal: Floats) -> tuple[Floats, Floats]:
    """Return each predicted end minus the goal, and the gradient of its length in the start (Jᵀn), both [N, K, 8]."""
    parameters = {name: torch.tensor(array) for name, array in weights.items()}
    offsets, gradients = np.empty((2, *plans.shape[:2], STATE), np.float32)

    def roll_out(first: int, stop: int) -> None:
        with torch.enable_grad(), one_thread():  # both hold only for the thread that enters them
            for chunk in range(first, stop):
                rows = slice(chunk * EPISODES, (chunk + 1) * EPISODES)
                state = starts = torch.tensor(start[rows, None]).repeat(1, plans.shape[1], 1).requires_grad_()
                for action in torch.tensor(plans[rows]).unbind(2):
                    state = _forward(parameters, torch.cat([state, action], 2))
                offset = state - torch.tensor(goal[rows, None])
                offsets[rows] = offset.detach()
                gradients[rows] = torch.autograd.grad(offset.norm(dim=2).sum(), starts)[0]

    with one_thread():  # BLAS has one limit for all threads, so only this outer block may restore it
        across_threads(-(-len(plans) // EPISODES), roll_out)
    return offsets, gradients


def _transitions(rng: np.random.Generator) -> tuple[Floats, Floats]:
    actions = rng.standard_normal((STEPS, TRANSITIONS // STEPS, ACTION), np.float32)
    states = [rng.standard_normal((TRANSITIONS // STEPS, STATE), np.float32)]
    for action in actions:
        states.append(step(states[-1], action))
    return np.hstack([np.vstack(states[:-1]), actions.reshape(-1, ACTION)]), np.vstack(states[1:])


def _forward(parameters: dict[str, Tensor], hidden: Tensor) -> Tensor:
    for layer in range(len(WIDTHS) - 1):
        hidden = _Gelu.apply(hidden) if layer else hidden
        hidden = functional.linear(hidden, parameters[f"weight{layer}"].T, parameters[f"bias{layer}"])
    return hidden


class _Gelu(torch.autograd.Function):
    """GELU in its tanh form. torch's own computes tanh again going backward, and takes longer than the layers do."""

    @staticmethod
    def forward(context: Any, inputs: Tensor) -> Tensor:
        outputs, context.slopes = torch.empty_like(inputs), torch.empty_like(inputs)
        _gelu(*(tensor.detach().view(-1).numpy() for tensor in (inputs, outputs, context.slopes)))
        return outputs

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return context.slopes.mul_(gradient)


@compiled()
def _gelu(inputs: Floats, outputs: Floats, slopes: Floats) -> None:
    linear, cubic = np.float32(0.7978846), np.float32(0.7978846 * 0.044715)
    for index in range(len(inputs)):
        x = min(max(inputs[index], np.float32(-4)), np.float32(4))  # further out, x³ would magnify half_tanh's error
        bend = half_tanh(x * (linear + cubic * x * x))
        gate, gate_slope = np.float32(0.5) + bend, np.float32(0.5) - np.float32(2) * bend * bend
        outputs[index] = inputs[index] * gate
        slopes[index] = gate + x * gate_slope * (linear + np.float32(3) * cubic * x * x)
