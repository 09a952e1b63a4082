"""Arms that simulate a planner's candidates, and label each with the cost still to come from its true end."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from graders.closed_loop.playing.episode import Decision
from resolvent.errors import TaskError
from resolvent.reranker import Array, Reranker, as_tensor

NEEDS_REALISED = (
    "It must pass `realised` to reranker.costs: a function that simulates the candidates and returns their true end "
    "states, in the shape of `predicted`. daedalus.Replay does that for a Gymnasium environment."
)


class TrueSimulator(Reranker):
    """Charges each candidate its label: what `improved` would, if the candidate's true end were the predicted one."""

    def __init__(self, improved: Reranker) -> None:
        self.improved = improved

    def costs(
        self, predicted: Any, base_costs: Array, features: Any = None, realised: Callable[[], Any] | None = None
    ) -> Array:
        if realised is None:
            raise TaskError(NEEDS_REALISED)
        if np.shape(ends := realised()) != np.shape(predicted):
            raise TaskError(f"realised gave {list(np.shape(ends))}, not {list(np.shape(predicted))}. {NEEDS_REALISED}")
        return self.improved.costs(ends, base_costs)


@dataclass(frozen=True)
class Sampling(Reranker):
    """An arm whose episodes keep a `share` of their decisions, but at most `most`, with labels from `improved`."""

    improved: Reranker
    share: float
    most: int | None = None

    def start(self, seeds: Sequence[int]) -> "Sampler":
        """Return the sampler for one call of a task. Successive calls take turns between the two planners."""
        planner = self.improved if seeds[0] // len(seeds) % 2 else Reranker()
        return Sampler(self, planner, len(seeds), np.random.default_rng([seeds[0], len(seeds), 2]))


@dataclass
class Sampler(Reranker):
    """Plans as `planner` does, in a call of a task that plays so many `episodes`."""

    sampling: Sampling
    planner: Reranker
    episodes: int
    rng: np.random.Generator
    taken: list[Decision] = field(default_factory=list)  # their arrays have one row for each episode

    def costs(
        self, predicted: Any, base_costs: Array, features: Any = None, realised: Callable[[], Any] | None = None
    ) -> Array:
        if len(self.taken) != self.sampling.most and self.rng.random() < self.sampling.share:
            labels = TrueSimulator(self.sampling.improved).costs(predicted, base_costs, realised=realised)
            shown = torch.cat([as_tensor(part).cpu().float() for part in (predicted, features) if part is not None], -1)
            sets = (self.episodes, -1, shown.shape[-2])
            arrays = {
                "features": shown.reshape(*sets, shown.shape[-1]),
                "base_scores": as_tensor(base_costs).cpu().double().reshape(sets),
                "cost": as_tensor(labels).cpu().float().reshape(sets),
            }
            decision = {name: array[:, 0].numpy().copy() for name, array in arrays.items()}
            if not all(np.isfinite(array).all() for array in decision.values()):
                raise TaskError("A recorded candidate's features, base cost and true end must all be finite.")
            self.taken.append(decision)
        return self.planner.costs(predicted, base_costs)

    def decisions(self, episode: int) -> list[Decision]:
        return [{name: array[episode] for name, array in each.items()} for each in self.taken]
