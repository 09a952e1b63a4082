"""Score episodes with an open submission's fitted models, so that no sandbox sees two episodes of one group."""

import threading
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from graders.execution.executor import SandboxExecutor
from graders.execution.open_sandboxes import OpenSandboxes, Usage, rejection
from graders.execution.presentation import Presentation
from graders.execution.trainer import WaitForScores
from resolvent.errors import Rejection
from sandbox.messages import Inputs
from sandbox.open_messages import Predict, Predicted

if TYPE_CHECKING:
    from graders.execution.context import Draw

MOST_FEATURES = 1 << 25  # numbers that are sent to one sandbox, unless a single episode has more
MOST_CANDIDATES = 1 << 22  # so that their scores fit in a reply
REHEARSAL_EPISODES = 64
UNTOLD = (
    "It scores training episodes, but failed on the test episodes. This bed's test set is fixed, so what it raised "
    "there is not told. Check the time and memory that `score` takes, and that its scores are finite on odd inputs."
)


@dataclass
class _Allowance:
    """The time that one seed may spend on one set of episodes, in all its sandboxes together."""

    seconds: float
    spent: float = 0.0
    lock: threading.Lock = field(default_factory=threading.Lock)

    def charge(self, seconds: float) -> None:
        with self.lock:
            self.spent += seconds


@dataclass(frozen=True)
class OpenRankers:
    """One pickled model for each seed. Each batch of episodes meets each model in a fresh sandbox."""

    entry: str
    models: list[bytes]
    sandboxes: OpenSandboxes
    executor: SandboxExecutor
    draw: "Draw"
    allowance: _Allowance | None = None  # for all calls together; by default each call has its own

    def start_scoring(self, presentation: Presentation) -> WaitForScores:
        """See `Rankers`. Each call starts one sandbox for each seed and batch, and keeps none for the next call."""
        wait = self._start(presentation)

        def wait_without_telling() -> np.ndarray:
            """Test features that came out in an error could be looked up by the owner's next submission."""
            try:
                return wait()
            except Rejection:
                episodes = self.draw.context.training.episodes
                sample = self.draw.context.training.rows(np.arange(len(episodes.features))[:REHEARSAL_EPISODES])
                self._start(Presentation.shuffled(sample.features, sample.mask, self.draw.rng("rehearsal")))()
                raise rejection("failed_on_test_episodes", UNTOLD) from None

        return wait_without_telling if self.draw.context.bed.fixed_exam else wait

    def of_seed(self, seed: int) -> "OpenRankers":
        return replace(self, models=[self.models[seed]], allowance=_Allowance(self.draw.context.limits.run_seconds))

    def _start(self, presentation: Presentation) -> WaitForScores:
        episodes, candidates, features = presentation.features.shape
        group = np.arange(episodes) if presentation.group is None else presentation.group
        most = max(1, min(MOST_FEATURES // (candidates * features), MOST_CANDIDATES // candidates))
        rng = self.draw.rng(f"batches {presentation.seed}")
        batches = separate_groups(group, most, rng)
        limits, failed = self.draw.context.limits, threading.Event()
        allowances = [self.allowance or _Allowance(limits.run_seconds) for _ in self.models]
        for allowance in allowances:
            allowance.seconds += limits.load_seconds * len(batches)
        scores = np.zeros((len(self.models), episodes, candidates))

        def score(model: int, rows: np.ndarray, seed: int) -> None:
            if failed.is_set():
                return
            shown = rows[:, None], presentation.order[rows]
            mask = None if presentation.mask is None else presentation.mask[shown]
            inputs = Inputs.of(presentation.features[shown], mask)
            request = Predict(self.entry, seed, self.models[model], inputs)
            try:
                scores[model][shown] = _read(self._ask(request, allowances[model]), shown[1].shape, mask)
            except Exception:
                failed.set()
                raise

        parts = [
            self.executor.submit(partial(score, model, rows, int(rng.integers(2**31))))
            for model in range(len(self.models))
            for rows in batches
        ]

        def wait() -> np.ndarray:
            for part in parts:
                part.result()
            return scores

        return wait

    def _ask(self, request: Predict, allowance: _Allowance) -> Predicted:
        usage, reply = Usage(), None
        try:
            reply = self.sandboxes.ask(request, Predicted, allowance.seconds - allowance.spent, usage)
        except Rejection as error:
            if error.code != "time_limit":
                raise
        allowance.charge(usage.seconds)
        if reply is None or allowance.spent > allowance.seconds:
            raise rejection("time_limit", f"Scoring ran past the time limit of {allowance.seconds:g} s for one seed.")
        return reply


def separate_groups(group: np.ndarray, most: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Deal episodes into the fewest batches of at most `most` in which no group occurs twice, and return their rows.

    A later step of a run gives away the outcome of an earlier one. The deal is random and the batches are equally
    large, so neither an episode's batch nor its place there tells of its step or of the length of its run.
    """
    _, labels, sizes = np.unique(group, return_inverse=True, return_counts=True)
    count = max(int(sizes.max()), -(-len(group) // most))
    dealt = np.lexsort((rng.random(len(group)), rng.permutation(len(sizes))[labels]))
    return [rng.permutation(dealt[first::count]) for first in range(count)]


def _read(reply: Predicted, shape: tuple[int, ...], mask: np.ndarray | None) -> np.ndarray:
    if len(reply.scores) != 8 * np.prod(shape):
        raise rejection("bad_reply", "Its sandbox's reply does not hold one score for each candidate.")
    scores = np.frombuffer(reply.scores, np.float64).reshape(shape)
    scores = scores if mask is None else np.where(mask, scores, 0)
    if not np.isfinite(scores).all():
        reason = "score returned a number that is not finite. Look for a division, log or root near zero."
        raise rejection("not_finite", reason)
    return scores
