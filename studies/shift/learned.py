"""Bed `shift` as a planner with a learned world model sees it."""

from itertools import pairwise
from typing import ClassVar

import numpy as np
import torch
from torch import nn

from beds.bed import Episodes, Exam, Floats
from beds.cache import Cache
from beds.ordering import nearest_first
from beds.shift import OUTCOME_NOISE, Shift

START_SPREAD = 3.0
WIDTHS = (4, 64, 64, 2)
BATCH = 256


class LearnedShift(Shift):
    """The features are an MLP's predictions from the start estimate and the action. The values stay the true ones."""

    family: ClassVar = "shift-learned"

    predictor_steps: int = 3000

    def draw_training(self, count: int, rng: np.random.Generator, cache: Cache) -> Episodes:
        exam = self.draw_exam(count, rng, cache)
        return Episodes(features=exam.features, expected=exam.expected)

    def draw_exam(self, count: int, rng: np.random.Generator, cache: Cache) -> Exam:
        exam = super().draw_exam(count, rng, cache)
        start = (START_SPREAD * rng.standard_normal((count, 1, 2), np.float32)).repeat(self.k, 1)
        predicted = self._predict(np.dstack([start, exam.features - start]), cache)
        is_bayes = np.eye(self.k)[exam.bayes_pick]
        features, expected, realised, cost, is_bayes = nearest_first(
            self.distance(predicted), predicted, exam.expected, exam.realised, exam.cost, is_bayes
        )
        return Exam(features=features, expected=expected, realised=realised, cost=cost, bayes_pick=is_bayes.argmax(1))

    def _predict(self, inputs: Floats, cache: Cache) -> Floats:
        weights = cache.arrays("shift predictor", (self.predictor_steps, self.cache_key[1]), self._fit)
        predictor = _network()
        predictor.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
        with torch.no_grad():
            return predictor(torch.from_numpy(inputs)).numpy()

    def _fit(self) -> dict[str, np.ndarray]:
        torch.manual_seed(0)
        predictor = _network()
        optimiser = torch.optim.Adam(predictor.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=self.predictor_steps)
        for _ in range(self.predictor_steps):
            start, end, noise = torch.randn(3, BATCH, 2)
            inputs = torch.cat([START_SPREAD * start, end - START_SPREAD * start], 1)
            optimiser.zero_grad()
            nn.functional.mse_loss(predictor(inputs), end + OUTCOME_NOISE * noise).backward()
            optimiser.step()
            schedule.step()
        return {name: tensor.numpy() for name, tensor in predictor.state_dict().items()}


def _network() -> nn.Sequential:
    return nn.Sequential(*(layer for shape in pairwise(WIDTHS) for layer in (nn.Linear(*shape), nn.GELU())))[:-1]
