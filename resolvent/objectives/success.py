"""The objective `success`: a candidate's value is its chance of succeeding."""

from __future__ import annotations

from typing import TYPE_CHECKING

from resolvent.objectives.base import Objective

if TYPE_CHECKING:
    from torch import Tensor


class Success(Objective):
    meaning = "how often its pick succeeds"
    is_chance = True

    def targets(self, values: Tensor, real: Tensor, emphasis: float) -> Tensor:
        """Raise the chances to the power `emphasis`, and keep each episode's total weight."""
        raised = (values / values.amax(1, keepdim=True)).pow(emphasis)
        return (raised * values.sum(1, keepdim=True) / raised.sum(1, keepdim=True)).nan_to_num()
