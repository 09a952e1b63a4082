"""The interface of a trainer. Each kind of submission has one, listed in `kinds.py`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from beds.bed import Bed
from graders.execution.executor import SandboxExecutor
from graders.execution.presentation import Presentation
from graders.intake.source import RankerSource
from graders.verdict import Training
from resolvent.errors import Rejection
from sandbox.audit import Tally
from sandbox.messages import Budget

if TYPE_CHECKING:
    from graders.execution.context import Draw

WaitForScores = Callable[[], np.ndarray]

BREAKDOWNS = ("diverged", "not_finite", "raised")  # wrong labels or another rate can do these to an honest ranker


class Rankers(Protocol):
    """One ranker for each training seed."""

    def start_scoring(self, presentation: Presentation) -> WaitForScores:
        """Queue the scoring of some episodes, and return a function that waits for the scores [seeds, N, K].

        That function raises `Rejection` if a ranker fails.
        """

    def of_seed(self, seed: int) -> "Rankers":
        """Return only the ranker of the seed at this index, to be asked again and again in a planner's loop."""


@dataclass(frozen=True)
class Build:
    """What came of running a submission's Python, before any training."""

    spec: dict[str, Any]  # what the submission was given
    seeds: list[int]
    budget: Budget | None  # None for an open submission, which is held only to time and memory
    log: str  # what it printed
    tally: Tally | None = None  # its parameters and FLOPs, unless it was refused
    refusal: Rejection | None = None


@dataclass(frozen=True)
class Fitted:
    """A submission after training. Its weights no longer change."""

    rankers: Rankers
    weights: bytes  # the first seed's, as safetensors for `load_state_dict`, or an open submission's pickle
    losses: np.ndarray  # [steps], averaged over the seeds
    changed_numbers: int  # the most stored numbers that training changed, in any seed
    log: str = ""  # what an open submission printed while its first seed was fitted
    training: Training | None = None  # how we trained it; None if it trained itself


class Trainer(ABC):
    """Takes one submission from its source to fitted rankers, in sandboxes that serve no other submission."""

    def __init__(self, submission: RankerSource, draw: "Draw", executor: SandboxExecutor) -> None:
        self.submission, self.context, self.seeds = submission, draw.context, draw.training_seeds()
        self.executor = executor

    @abstractmethod
    def build(self, stages: Collection[str]) -> Build:
        """Run the submission's Python, with the checks that belong to `stages`. A refusal is returned, not raised."""

    @abstractmethod
    def start_fit(self) -> Callable[[], Fitted]:
        """Queue the training of every seed, and return a function that waits for it and may raise `Rejection`."""

    def untrained(self) -> Rankers:
        """Return the rankers as they were built. Only a kind that the stage `blank` applies to needs this."""
        raise NotImplementedError

    def start_reversed_fit(self, seed: int) -> Callable[[], Rankers]:
        """Queue the training of the seed at this index on reversed labels. Only the stage `learning` needs this."""
        raise NotImplementedError

    @abstractmethod
    def refit(self, draw: "Draw", stages: Collection[str]) -> Fitted:
        """Close this trainer's sandboxes, and train the submission again with the seeds of `draw`.

        Raises `Rejection` if it fails, or is not the same ranker this time.
        """


def spec_for(submission: RankerSource, bed: Bed) -> dict[str, Any]:
    """Return all that a submission is told about its bed."""
    return {
        "K": bed.candidates,
        "F": len(bed.features),
        "param_budget": bed.terms.numbers,
        "features": list(bed.features),
        "settings": bed.settings,
        "params": submission.manifest.params,
    }
