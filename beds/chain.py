"""Bed `chain`: errors that are shared along a graph of related plans, of which a few have been checked.

A few plans are fresh. Each of the rest is an edit of an earlier one, and keeps most of that plan's error. A check
measures one plan's error, and so says something of every plan that a path of edits leads to. The posterior mean is
a resolvent of the graph, applied to the checks.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from beds import ordering
from beds.bed import Bed, Episodes, Exam, Floats, Recipe, Terms
from beds.cache import Cache
from beds.kernels import compiled
from beds.sampling import across_threads

PREDICTED_SPREAD = 0.25  # of the log of the predicted distance
ERROR_SPREAD = 0.5  # of the log of realised over predicted distance
CHECK_NOISE = 0.1  # in units of that spread


@dataclass(frozen=True)
class Family:
    """Each episode's plans, in the order in which they were made. Errors are in units of ERROR_SPREAD."""

    parents: NDArray[np.intp]  # [N, K]; −1 for a fresh plan
    checked: NDArray[np.bool_]  # [N, K]
    measured: Floats  # [N, K], the error that a check found, and 0 where there was none
    errors: Floats  # [N, K], hidden from the ranker


class Chain(Bed):
    family: ClassVar = "chain"
    version: ClassVar = 2
    summary: ClassVar = "Plans that are edits of one another and inherit their errors, of which a few are checked"
    objective: ClassVar = "cost"
    terms: ClassVar = Terms(
        numbers=20_000,
        flops=2_000_000,
        recipe=Recipe(steps=1000, batch=32, learning_rate=1e-2, learning_rates=(1e-4, 1e-1), emphasis=2),
        training_episodes=16_000,
        test_episodes=4096,
        floor_margin=0.005,
        pool_margin=0.001,
        pool=("deepsets", "one-hop", "resolvent", "relay"),
    )
    distance_features: ClassVar = ("distance",)

    k: int = Field(24, ge=2, le=32, description="Number of candidates")
    fresh: int = Field(4, ge=1, le=32, description="Number of candidates that are not an edit of another")
    checks: int = Field(4, ge=0, le=32, description="Number of candidates whose error is measured")
    share: float = Field(0.95, ge=0, le=1, description="Fraction of a plan's error variance that its parent explains")
    branching: float = Field(
        0.1, ge=0, le=1, description="Chance that an edit is of any earlier plan, not a chain's end"
    )

    @model_validator(mode="after")
    def _counts_fit(self) -> Self:
        for name, count in (("fresh", self.fresh), ("checks", self.checks)):
            if count > self.k:
                raise ValueError(f"{name} is {count}, but k is only {self.k}")
        return self

    @property
    def candidates(self) -> int:
        return self.k

    @property
    def features(self) -> tuple[str, ...]:
        """`link_i` is 1 for the two plans that edit i joins. Edits are numbered at random."""
        return ("distance", "checked", "measured_error", *(f"link_{edit}" for edit in range(self.k - self.fresh)))

    def distance(self, features: Floats) -> Floats:
        return features[..., 0]

    def draw_training(self, count: int, rng: np.random.Generator, cache: Cache) -> Episodes:
        return self.draw_exam(count, rng, cache)

    def draw_exam(self, count: int, rng: np.random.Generator, cache: Cache) -> Exam:
        plans = self._family(count, rng)
        distance = np.exp(PREDICTED_SPREAD * rng.standard_normal((count, self.k), np.float32))
        mean, variance = self.posterior(plans)
        features, expected, cost = ordering.nearest_first(
            distance,
            np.dstack([distance, plans.checked, plans.measured, self._links(plans.parents, rng)]),
            -distance * np.exp(ERROR_SPREAD * mean + ERROR_SPREAD**2 / 2 * variance),
            distance * np.exp(ERROR_SPREAD * plans.errors),
        )
        return Exam(features=features, expected=expected, realised=-cost, cost=cost, bayes_pick=expected.argmax(1))

    def posterior(self, plans: Family) -> tuple[Floats, Floats]:
        """Return the mean and variance [N, K] of each plan's error, given the checks."""
        mean, variance = np.empty((2, *plans.parents.shape), np.float32)
        known = (plans.parents, plans.checked, plans.measured, self.share)
        across_threads(len(mean), lambda start, stop: _smooth(*known, mean, variance, start, stop))
        return mean, variance

    def _family(self, count: int, rng: np.random.Generator) -> Family:
        shape, plan = (count, self.k), np.arange(self.k)
        branches = rng.random(shape) < self.branching
        parents = np.where(branches, rng.integers(plan.clip(1), size=shape), plan - self.fresh)
        parents[:, : self.fresh] = -1
        errors = rng.standard_normal(shape, np.float32)
        for child in plan[self.fresh :]:
            inherited = errors[np.arange(count), parents[:, child]]
            errors[:, child] = self.share**0.5 * inherited + (1 - self.share) ** 0.5 * errors[:, child]
        checked = rng.permuted(np.broadcast_to(plan < self.checks, shape), axis=1)
        measured = np.where(checked, errors + CHECK_NOISE * rng.standard_normal(shape, np.float32), 0)
        return Family(parents, np.ascontiguousarray(checked), measured, errors)

    def _links(self, parents: NDArray[np.intp], rng: np.random.Generator) -> NDArray[np.bool_]:
        """Return the graph's incidence matrix [N, K, edits]. Two rows' dot product is 1 if one plan edits the other."""
        rows, children = np.arange(len(parents))[:, None], np.arange(self.fresh, self.k)
        edits = rng.permuted(np.tile(children - self.fresh, (len(parents), 1)), axis=1)
        links = np.zeros((*parents.shape, len(children)), bool)
        links[rows, children, edits] = links[rows, parents[:, children], edits] = True
        return links


@compiled()
def _smooth(
    parents: NDArray[np.intp],
    checked: NDArray[np.bool_],
    measured: Floats,
    share: float,
    mean: Floats,
    variance: Floats,
    start: int,
    stop: int,
) -> None:
    """Gaussian belief propagation, which on a forest is exact: evidence flows to the roots, and beliefs flow back."""
    plans, kept, own = parents.shape[1], share**0.5, 1 - share
    precision, pull = np.empty(plans), np.empty(plans)  # of the checks on a plan and on its descendants
    for episode in range(start, stop):
        for plan in range(plans):
            precision[plan] = checked[episode, plan] / CHECK_NOISE**2
            pull[plan] = precision[plan] * measured[episode, plan]
        for plan in range(plans - 1, -1, -1):
            parent, damping = parents[episode, plan], 1 / (1 + own * precision[plan])
            if parent >= 0:
                precision[parent] += share * precision[plan] * damping
                pull[parent] += kept * pull[plan] * damping
        for plan in range(plans):
            parent, damping = parents[episode, plan], 1 / (1 + own * precision[plan])
            if parent >= 0:
                mean[episode, plan] = damping * (kept * mean[episode, parent] + own * pull[plan])
                variance[episode, plan] = damping * (own + damping * share * variance[episode, parent])
            else:
                variance[episode, plan] = 1 / (1 + precision[plan])
                mean[episode, plan] = pull[plan] / (1 + precision[plan])
