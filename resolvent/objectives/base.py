"""The interface of an objective."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor


class Objective(ABC):
    """What a pick is judged on: its sign, the value of a pick, the training target and the wording.

    Inside daedalus a candidate's *value* is always higher-is-better. Users see `sign` times the value, so that a cost
    is shown as a cost. Import torch or NumPy only inside methods: clients import objectives too.
    """

    meaning: ClassVar[str]  # what the figure measures, as a phrase for reports
    sign: ClassVar[int] = 1  # -1 if users see a figure that is better when lower
    is_chance: ClassVar[bool] = False  # values lie from 0 to 1
    depends_on_set: ClassVar[bool] = False  # a value depends on the other candidates, so pointwise rankers must lose

    @property
    def direction(self) -> str:
        return "higher is better" if self.sign > 0 else "lower is better"

    @abstractmethod
    def targets(self, values: Tensor, real: Tensor, emphasis: float) -> Tensor:
        """Return non-negative weights [N, K] for the training loss, a cross-entropy over each episode's candidates.

        `values` [N, K] is 0 where `real` [N, K] is False, and so must the weights be. A better candidate must get
        more weight, the more so the larger `emphasis` is.
        """

    def pick_value(self, scores: np.ndarray, values: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        """Return the value [..., N] of each episode's pick, from `scores` [..., N, K] and `values` [N, K]."""
        return picked(scores, values, mask)

    def regret_costs(self, values: np.ndarray, realised_costs: np.ndarray) -> np.ndarray:
        """Return the costs [N, K] that a pick's regret is measured in."""
        return realised_costs


def picked(scores: np.ndarray, values: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """Return the value [..., N] of each episode's top-scored candidate. Tied scores share the pick equally."""
    import numpy as np

    if mask is not None:
        scores, values = np.where(mask, scores, -np.inf), np.where(mask, values, 0)
    first = scores.argmax(-1)[..., None]  # `max` is slow along a short axis
    best = scores == np.take_along_axis(scores, first, -1)
    if values.ndim <= best.ndim and np.count_nonzero(best) == first.size:  # no ties, which is usual and far quicker
        return np.take_along_axis(np.broadcast_to(values, best.shape), first, -1)[..., 0].astype(float)
    return (best * values).sum(-1, dtype=float) / best.sum(-1)
