"""Fits the cost still to come to the states of played episodes, by TD(λ) on an ensemble of small networks."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding, smooth_l1_loss
from torch.optim.adamw import adamw

from graders.closed_loop.learning.visits import Visits, Whitening
from resolvent.tape import Taped
from resolvent.value import Layer, Value, run_members

MEMBERS, WIDTHS = 4, (32, 32, 32)
BATCH, LEARNING_RATE, WARM_UP = 128, 1e-2, 20
ADAMW: dict[str, Any] = {"beta1": 0.9, "beta2": 0.99, "eps": 1e-8, "weight_decay": 0.01}
ADAMW |= {"fused": True, "amsgrad": False, "maximize": False}
SWEEPS = 8  # how often in one fit the targets are worked out again from the value
LEAST_LAMBDA, LOOK_AHEAD = 0.3, 0.25  # a target rests on about this share of an episode, and on the value after that
HUBER_WIDTH = 0.2  # errors beyond so many standard deviations count linearly


class ValueLearner:
    """Each `fit` goes on from the last one's weights, so that a few hundred steps are enough."""

    def __init__(self, seed: int) -> None:
        self._generator = torch.Generator().manual_seed(seed)
        self._whitening: Whitening | None = None
        self._layers: list[Layer] = []
        self._mean, self._unit = 0.0, 1.0

    def fit(self, visits: Visits) -> Value:
        """Return a value that is fitted to all of `visits`."""
        is_new = self._whitening is None or not self._whitening.suits(visits.states)
        if is_new:
            self._start(visits)
        assert self._whitening is not None
        states = self._whitening(visits.states)
        inputs, rows = visits.examples(states, self._whitening(visits.planned))
        to_come = (visits.to_come - self._mean) / self._unit
        # A long episode needs more steps, as one decision is a smaller part of its cost.
        steps = int(np.clip(3 * math.sqrt(len(rows) * min(visits.lengths.mean(), 16)), 200, 2400)) // SWEEPS
        weights = [each for layer in self._layers for each in layer]
        # The functional AdamW is used since torch's optimiser classes import the compiler, which takes seconds.
        means, squares = ([torch.zeros_like(each) for each in weights] for _ in range(2))
        counts = [each.new_zeros(()) for each in weights]

        def differentiate(inputs: Tensor, targets: Tensor) -> list[Tensor]:
            errors = smooth_l1_loss(run_members(self._layers, inputs), targets, reduction="none", beta=HUBER_WIDTH)
            return list(torch.autograd.grad(errors.mean(), weights))

        taped = Taped(differentiate, [])
        for sweep in range(SWEEPS):
            returns = to_come if is_new and not sweep else self._lambda_returns(states, to_come, visits.lengths)
            targets = torch.from_numpy(returns).float()[rows]
            batches = torch.randint(len(rows), (steps, MEMBERS, BATCH), generator=self._generator, device="cpu")
            for step, batch in enumerate(batches, sweep * steps):
                rate = LEARNING_RATE * min((step + 1) / WARM_UP, 1 - step / (SWEEPS * steps))
                gradients = taped(embedding(batch, inputs), targets.take(batch))  # faster than indexing
                with torch.no_grad():
                    adamw(weights, gradients, means, squares, [], counts, lr=rate, **ADAMW)
        (weight, bias), *later = ((weight.detach().clone(), bias.detach().clone()) for weight, bias in self._layers)
        return Value(self._whitening.centre, ((self._whitening.matrix @ weight, bias), *later))

    def _start(self, visits: Visits) -> None:
        self._whitening = Whitening(visits.states)
        self._mean, self._unit = float(visits.to_come.mean()), float(visits.to_come.std()) or 1.0
        self._layers = []
        for inputs, outputs in pairwise((self._whitening.matrix.shape[1], *WIDTHS, 1)):
            fan_in = inputs if self._layers else self._whitening.directions
            weight = self._whitening.matrix.new_empty(MEMBERS, inputs, outputs)
            weight.normal_(0, fan_in**-0.5, generator=self._generator)
            self._layers.append((weight.requires_grad_(), weight.new_zeros(MEMBERS, 1, outputs).requires_grad_()))

    @torch.no_grad()
    def _lambda_returns(self, states: Tensor, to_come: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Return targets that trust the value for the later part of an episode, and so are less noisy than `to_come`.

        A λ-return is the real return plus an exponential average of the value's errors at the states that follow.
        """
        parts = (run_members(self._layers, part.expand(MEMBERS, -1, -1)).mean(0) for part in states.split(2048))
        errors, ends = torch.cat(list(parts)).numpy() - to_come, lengths.cumsum()
        errors[ends - 1] = 0  # what followed the last state is known
        decay = max(LEAST_LAMBDA, 1 - 1 / (LOOK_AHEAD * lengths.mean()))
        averages = np.zeros_like(errors)
        for back in range(2, lengths.max() + 1):
            rows = ends[lengths >= back] - back
            averages[rows] = (1 - decay) * errors[rows + 1] + decay * averages[rows + 1]
        return to_come + averages
