"""Beds that train in a moment, and a ranker whose `forward` each test fills in."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch

from beds.shift import Shift
from resolvent.features import with_base

TEMPLATE = """
import torch
from torch import nn
from torch.nn import functional as F
import resolvent

class Ranker(nn.Module):
    def __init__(self, features):
        super().__init__()
        self.encode, self.read = nn.Linear(features, 8), nn.Linear(8, 1)
        self.attention = nn.MultiheadAttention(8, 2, dropout=0.3, batch_first=True)
        self.kinds = nn.Embedding(3, 1)

    def forward(self, x, mask):
        x = x * mask[..., None]
        h, eye = F.gelu(self.encode(x)), torch.eye(x.shape[1])
        s = self.read(h * h.mean(1, keepdim=True))[..., 0]
        P = (h @ h.mT).softmax(-1)
        rank = resolvent.scaled_rank(x.norm(dim=-1), mask)
        place = torch.arange(x.shape[1])
{body}

def build(spec):
    return Ranker(spec["F"])
"""


class Brief(Shift):
    family: ClassVar = "brief-shift"
    terms: ClassVar = replace(
        Shift.terms, recipe=replace(Shift.terms.recipe, steps=10), training_episodes=1280, test_episodes=2048, pool=()
    )


class Padded(Brief):
    family: ClassVar = "padded-shift"
    padded: ClassVar = True

    def draw_training(self, count, rng, cache):
        return self._pad(super().draw_training(count, rng, cache), rng)

    def draw_exam(self, count, rng, cache):
        return self._pad(super().draw_exam(count, rng, cache), rng)

    def _pad(self, episodes, rng):
        mask = np.arange(self.k) <= rng.integers(self.k, size=(len(episodes.features), 1))
        return replace(episodes, features=episodes.features * mask[..., None], mask=mask)


class Logged(Padded):
    family: ClassVar = "logged-shift"
    fixed_exam: ClassVar = True
    distance_features: ClassVar = ("base_score", "base_rank")
    terms: ClassVar = replace(Brief.terms, test_episodes=300, recipe=replace(Brief.terms.recipe, batch=100))

    @property
    def features(self):
        return ("offset", "kind", "other", "base_score", "base_rank")

    def distance(self, features):
        return features[..., -2]

    def draw_exam(self, count, rng, cache):
        return replace(super().draw_exam(count, rng, cache), group=np.arange(count) // 3)

    def _pad(self, episodes, rng):
        x = episodes.features[..., [0, 1, 1]]
        x[..., 1] = rng.integers(1, 4, x.shape[:2])
        x[::2, 1] = x[::2, 0]
        padded = super()._pad(replace(episodes, features=x), rng)
        x, mask = torch.from_numpy(padded.features), torch.from_numpy(padded.mask)
        return replace(padded, features=with_base(x, x[..., 0].abs(), mask).numpy())


class Penalised(Brief):
    """A third feature, the planner's cost, is a million for one candidate in 500."""

    family: ClassVar = "penalised-shift"
    distance_features: ClassVar = ("base_score",)

    @property
    def features(self):
        return ("x", "y", "base_score")

    def draw_training(self, count, rng, cache):
        return self._with_cost(super().draw_training(count, rng, cache), rng)

    def draw_exam(self, count, rng, cache):
        return self._with_cost(super().draw_exam(count, rng, cache), rng)

    def _with_cost(self, episodes, rng):
        cost = self.distance(episodes.features) + np.float32(1e6) * (rng.random(episodes.expected.shape) < 0.002)
        return replace(episodes, features=np.dstack([episodes.features, cost]))


class Weighted(Penalised):
    """The third feature is a weight, which is 1 for the nearest candidate and almost 0 for most."""

    family: ClassVar = "weighted-shift"

    def _with_cost(self, episodes, rng):
        distance = self.distance(episodes.features)
        weight = np.where(distance == distance.min(1, keepdims=True), 1, 1e-12 * distance)
        return replace(episodes, features=np.dstack([episodes.features, weight]))


PLAIN, PADDED, LOGGED = Brief(), Padded(), Logged()
