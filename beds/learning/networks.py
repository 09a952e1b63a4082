"""Fits the networks that `fit` tries, each by the loop that trains submissions."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from beds.bed import Floats
from beds.learning.boosting import Flags, targets
from beds.logs.log import centred
from resolvent.convergence import Schedule
from resolvent.descent import Descent
from resolvent.fitted import Network, scaled
from resolvent.tape import Taped

EPOCHS, FEWEST_STEPS, MOST_STEPS, BATCH_CANDIDATES = 30, 100, 1500, 512
LEARNING_RATE, WEIGHT_DECAY = 6e-3, 0.1
EMPHASIS = 0.5  # sharper targets would favour the candidates that vary most, and not those that are best on average
CHECKS = 8
RIDGES = (1e-5, 1e-3, 1e-2, 1e-1, 1.0)  # for each candidate

Judge = Callable[[np.ndarray], float]  # of the held-out episodes' scores; higher is better


@dataclass(frozen=True)
class NetworkData:
    """The episodes, in the form that a `Network` takes."""

    x: Tensor
    mask: Tensor
    target: Tensor
    centre: Tensor
    scale: Tensor

    @classmethod
    def of(cls, x: Floats, values: Floats, mask: Flags) -> Self:
        rows = x[mask][:: mask.sum() // 20_000 + 1].astype(float)
        low, middle, high = np.quantile(rows, [0.1, 0.5, 0.9], axis=0)
        spread = np.where(high > low, (high - low) / 2.56, 3 * rows.std(0))  # the first is a normal's deviation
        centre, scale = (torch.from_numpy(each).float() for each in (middle, np.where(spread > 1e-30, spread, 1)))
        real, target = torch.from_numpy(mask), torch.from_numpy(targets(x, values, mask))
        return cls(scaled(torch.from_numpy(x), real, centre, scale), real, target, centre, scale)

    @torch.no_grad()
    def scores(self, network: Network, episodes: Flags) -> np.ndarray:
        parts = torch.from_numpy(np.flatnonzero(episodes)).split(max(1, 16_384 // self.mask.shape[1]))
        return torch.cat([network(self.x[part], self.mask[part]) for part in parts]).double().numpy()


def fit_line(data: NetworkData, held: Flags) -> Network:
    """Fit a ridge regression within episodes, with the penalty that does best on the episodes `held` [N]."""
    mask = data.mask.numpy()
    x, y = centred(data.x.numpy(), mask), data.target.numpy()
    (fitted, wanted), (unseen, true) = ((x[side][mask[side]], y[side][mask[side]]) for side in (~held, held))
    strengths, axes = np.linalg.eigh((fitted.T @ fitted).astype(float) / len(wanted))
    lines = [axes @ (wanted @ fitted / len(wanted) @ axes / (strengths.clip(0) + ridge)) for ridge in RIDGES]
    best = min(lines, key=lambda line: np.square(unseen @ line.astype(np.float32) - true).sum())
    network = Network("linear", x.shape[2])
    network.line.weight.detach().copy_(torch.from_numpy(best))
    return network


def fit_network(kind: str, data: NetworkData, line: Network, held: Flags, judge: Judge, seed: int) -> Network:
    """Train a head from where `line` left off, and return it as it was when `judge` liked it best."""
    torch.default_generator.manual_seed(seed)
    network = Network(kind, data.x.shape[2])
    network.line.weight.detach().copy_(EMPHASIS * line.line.weight.detach())
    episodes = torch.from_numpy(np.flatnonzero(~held))
    batch = int(np.clip(BATCH_CANDIDATES // data.mask.shape[1], 4, 64))
    steps = int(np.clip(EPOCHS * len(episodes) // batch, FEWEST_STEPS, MOST_STEPS))
    checked = []

    def check(done: int, sharpness: Tensor) -> None:
        if (steps - done) % (steps // CHECKS) == 0 and done > CHECKS:
            checked.append((judge(data.scores(network, held)), done, copy.deepcopy(network)))

    descent = Descent(
        features=data.x,
        values=data.target,
        mask=data.mask,
        objective="cost",
        batch=batch,
        weight_decay=WEIGHT_DECAY,
        emphasis=EMPHASIS,
        speed_up=lambda step: Taped(step, []),
    )
    descent.run(network, list(network.parameters()), Schedule(steps, LEARNING_RATE), seed, episodes, check)
    return max(checked, key=lambda each: each[:2])[2].eval()
