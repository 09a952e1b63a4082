"""Episodes as a ranker is shown them: the features alone, with the episodes and their candidates in some order."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from beds.bed import Bed, Exam
from graders.execution.executor import SandboxExecutor
from resolvent.errors import Rejection
from sandbox.messages import Inputs, Model, Score, Scored


@dataclass(frozen=True)
class Presentation:
    """The arrays are in the episodes' own order, and so are the scores that come back."""

    features: np.ndarray
    mask: np.ndarray | None
    order: np.ndarray  # [N, K]: which candidate is shown in each place
    seed: int  # for a graph that draws random numbers
    rows: np.ndarray | None = None  # [N]: which episode is shown in each place; None keeps their own order
    group: np.ndarray | None = None  # [N]: no open submission's sandbox is shown two episodes of one group
    _inputs: list[Inputs] = field(default_factory=list, init=False, repr=False, compare=False)

    @classmethod
    def shuffled(cls, features: np.ndarray, mask: np.ndarray | None, rng: np.random.Generator) -> Self:
        """Show each episode's candidates in a random order."""
        return cls(features, mask, rng.random(features.shape[:2]).argsort(1), int(rng.integers(2**31)))

    @classmethod
    def of_exam(cls, bed: Bed, exam: Exam, rng: np.random.Generator) -> Self:
        """Shuffle the candidates, and also the episodes unless they were drawn afresh and independently."""
        shuffled = cls.shuffled(exam.features, exam.mask, rng)
        if exam.group is None and not bed.fixed_exam:
            return shuffled
        group = np.arange(len(exam.features)) if exam.group is None else exam.group
        return replace(shuffled, rows=spread_groups(group, bed.terms.recipe.batch, rng), group=exam.group)

    def in_planner_order(self) -> Self:
        """Return the same episodes in the same batches, with the candidates as the planner lists them."""
        return replace(self, order=np.broadcast_to(np.arange(self.order.shape[1]), self.order.shape))

    def select(self, episodes: np.ndarray) -> Self:
        """Return a copy of these episodes, shown in this order."""
        mask = None if self.mask is None else self.mask[episodes]
        group = None if self.group is None else self.group[episodes]
        return type(self)(self.features[episodes], mask, self.order[episodes], self.seed, group=group)

    def real(self) -> np.ndarray:
        """Return the mask [N, K], which is all True where nothing is padded."""
        return np.ones(self.order.shape, bool) if self.mask is None else self.mask

    def shown_episodes(self) -> np.ndarray:
        """Return which episode [N] is shown in each place."""
        return np.arange(len(self.order)) if self.rows is None else self.rows

    def inputs(self) -> Inputs:
        """Return the features and the mask as a sandbox gets them. They are gathered once, on the first call."""
        if not self._inputs:
            shown = self._shown()
            self._inputs.append(Inputs.of(self.features[shown], None if self.mask is None else self.mask[shown]))
        return self._inputs[0]

    def request(self, models: list[Model]) -> Score:
        return Score(models, self.inputs(), self.seed)

    def read(self, reply: Scored) -> np.ndarray:
        """Return the reply's scores [models, N, K], back in the episodes' own order. Padding scores 0."""
        shown = reply.scores.read()
        scores = np.empty_like(shown)
        scores[:, *self._shown()] = shown
        return scores if self.mask is None else np.where(self.mask, scores, 0)

    def start_scoring(
        self, executor: SandboxExecutor, models: list[Model], replace_unsolvable: bool = False
    ) -> Callable[[], np.ndarray]:
        """Share the models among the sandboxes, and return a function that waits for their scores.

        That function raises `Rejection` if a model fails. `replace_unsolvable` is as in `Score`.
        """
        share, inputs = -(-len(models) // executor.size), self.inputs()
        parts = [
            executor.ask(Score(models[at : at + share], inputs, self.seed, replace_unsolvable), Scored)
            for at in range(0, len(models), share)
        ]
        return lambda: np.concatenate([self.read(part.result()) for part in parts])

    def _shown(self) -> tuple[np.ndarray, np.ndarray]:
        episodes = self.shown_episodes()
        return episodes[:, None], self.order[episodes]


def spread_groups(group: np.ndarray, batch: int, rng: np.random.Generator) -> np.ndarray:
    """Return a random order of the episodes [N] that spreads each group as evenly as can be over the batches.

    A later step of a run gives away how an earlier one turned out. So two episodes of one group share a batch only
    where no order avoids it, as when the group has more episodes than there are batches.
    """
    count, batches = len(group), -(-len(group) // batch)
    sizes = np.bincount(group)
    # Episodes are dealt to the batches in turn, a group at a time. The last batch may be short, and drops out of the
    # deal when it is full, so the groups that need every batch go first.
    dealt = np.lexsort((rng.random(count), rng.permutation(len(sizes))[group], sizes[group] != batches))
    places = np.arange(batches * batch).reshape(batches, batch)
    places[:-1] = rng.permuted(rng.permutation(places[:-1]), axis=1)
    rng.shuffle(places[-1, : count - (batches - 1) * batch])
    rows = np.empty(count, np.intp)
    rows[places.T[count > places.T]] = dealt
    return rows


def finite(scores: np.ndarray, when: str) -> np.ndarray:
    """Return `scores` [seeds, N, K]. Raises `Rejection`, whose reason starts with `when`, unless all are finite."""
    if bad := int((~np.isfinite(scores)).any((0, 2)).sum()):
        raise Rejection(
            "seal",
            "not_finite",
            f"{when}, its scores are not finite on {bad:,} of {scores.shape[1]:,} episodes. "
            "Look for a division, log or root near zero, or an exponential that overflows.",
        )
    return scores
