"""A bed that is judged in closed loop: a ranker's score is how well a planner does with it, on fresh episodes."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from beds.bed import Bed, Episodes, Exam, Floats
from beds.cache import Cache
from beds.logs.labels import BASE

Outline = list[tuple[float, float]]  # the corners of a polygon, in a picture that runs from 0 to 100 both ways


@dataclass(frozen=True, kw_only=True)
class Preparation:
    """How much is played, once, before the bed's first verdict."""

    learning_episodes: int  # from which the cost still to come is learned
    held_out_decisions: int  # behind the offline figure and the probes
    top_episodes: int  # played with the true simulator, which is slow


class ClosedLoopBed(Bed):
    """A task, as `daedalus trial` plays it. The grader records its training set, and plays its test episodes.

    `objective` names the task's outcome that is scored: `success` or `cost`. In `terms`, `training_episodes` counts
    recorded decisions, and `test_episodes` counts whole episodes, which the training seeds share out. `features` names
    the columns of the task's `predicted`, then those of its `features`, and then the base cost and its rank.
    """

    evaluation: ClassVar = "closed-loop"
    distance_features: ClassVar = BASE
    preparation: ClassVar[Preparation]
    batch: ClassVar[int] = 50  # episodes that are played together

    @abstractmethod
    def task(self, cache: Cache) -> Callable[..., Any] | str:
        """Return the task's path, or a function that cloudpickle can send to the processes that play it.

        The task must pass `realised`, and always `candidates` plans at a time.
        """

    def outlines(self, state: np.ndarray) -> list[Outline]:
        """Return a picture of an observed `state`, with the goal first. By default there is none."""
        return []

    def distance(self, features: Floats) -> Floats:
        return features[..., -len(BASE)]

    def draw_training(self, count: int, rng: np.random.Generator, cache: Cache) -> Episodes:
        return self.draw_exam(count, rng, cache)

    def draw_exam(self, count: int, rng: np.random.Generator, cache: Cache) -> Exam:
        """Raise `TypeError`: labels need a learned value, so only the grader can make them."""
        raise TypeError(f"{self.name} is judged in closed loop. Draw from the grader's `labelled(bed)`.")
