"""Many outcomes of the same episodes. A bed knows its own objective's values; these give all three objectives'."""

from collections.abc import Callable
from functools import singledispatch

import numpy as np

from beds import chain
from beds.bed import Bed, Floats
from beds.cache import Cache
from beds.chain import Chain
from beds.dial import Dial
from beds.shift import Shift
from beds.torus import Torus
from beds.torus import world as torus_world

STUDIED = ("hit", "success", "cost")
RADIUS_EPISODES = 1000
Proposal = tuple[Floats, Callable[[], np.ndarray]]  # features, and a draw of the costs [N, K] from the posterior


def valued(bed: Bed, count: int, draws: int, rng: np.random.Generator, cache: Cache) -> dict[str, np.ndarray]:
    """The features, and each candidate's value [N, K] under each objective. Higher is better."""
    radius = success_radius(bed, cache)
    features, draw = propose(bed, count, rng, cache)
    totals = np.zeros((len(STUDIED), *features.shape[:2]), np.float32)
    for _ in range(draws):
        cost = draw()
        totals += [cost == cost.min(1, keepdims=True), cost < radius, -cost]
    return {"features": features, **dict(zip(STUDIED, totals / draws, strict=True))}


def success_radius(bed: Bed, cache: Cache) -> float:
    """Torus has one. Elsewhere it is the median of the best realised distance, as in dial's LIN1."""
    if isinstance(bed, Torus):
        return torus_world.RADIUS
    _, draw = propose(bed, RADIUS_EPISODES, np.random.default_rng(2), cache)
    return float(np.median(draw().min(1)))


@singledispatch
def propose(bed: Bed, count: int, rng: np.random.Generator, cache: Cache) -> Proposal:
    raise TypeError(f"There is no way to draw the outcomes of {bed.name} again.")


@propose.register
def _shift(bed: Shift, count: int, rng: np.random.Generator, cache: Cache) -> Proposal:
    predicted = bed.predictions(count, rng)

    def draw() -> np.ndarray:
        return np.linalg.norm(predicted - bed.error(rng.standard_normal((count, 1 + bed.k, 2), np.float32)), axis=-1)

    return predicted, draw


@propose.register
def _dial(bed: Dial, count: int, rng: np.random.Generator, cache: Cache) -> Proposal:
    problems, features = bed.propose(count, rng, cache)
    return features, lambda: bed.realised_cost(problems, rng)


@propose.register
def _torus(bed: Torus, count: int, rng: np.random.Generator, cache: Cache) -> Proposal:
    starts, features = bed.propose(count, rng)

    def draw() -> np.ndarray:
        ends = torus_world.roll(starts + bed.noise * rng.standard_normal((count, 1, 2)), bed.lead)
        return np.linalg.norm(ends, axis=-1)

    return features, draw


@propose.register
def _chain(bed: Chain, count: int, rng: np.random.Generator, cache: Cache) -> Proposal:
    """The bed gives each error's mean and variance. A hit needs them jointly, and their precision is the graph's."""
    features, eye = bed.draw_training(count, rng, cache).features, np.eye(bed.k)
    distance, checked, measured, links = np.split(features.astype(float), [1, 2, 3], 2)
    related = links @ links.mT  # with each plan's number of links on the diagonal
    prior = eye + related * np.where(eye, bed.share, -(bed.share**0.5)) / (1 - bed.share)
    covariance = np.linalg.inv(prior + eye * checked / chain.CHECK_NOISE**2)
    mean, root = covariance @ measured / chain.CHECK_NOISE**2, np.linalg.cholesky(covariance)

    def draw() -> np.ndarray:
        errors = mean + root @ rng.standard_normal(mean.shape)
        return (distance * np.exp(chain.ERROR_SPREAD * errors))[..., 0]

    return features, draw
