"""The objective `cost`: a candidate's value is minus its expected cost."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from resolvent.objectives.base import Objective

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor


class Cost(Objective):
    meaning = "what its pick costs, on average"
    sign = -1

    def targets(self, values: Tensor, real: Tensor, emphasis: float) -> Tensor:
        """Take a softmax of the values, in units of their spread within episodes, so that the cost's unit is free."""
        centred = values - values.sum(1, keepdim=True) / real.sum(1, keepdim=True).clamp(min=1)
        spread = centred[real].std().clamp(min=1e-12)
        best = values.masked_fill(~real, -math.inf).amax(1, keepdim=True)  # a huge penalty would swamp `centred`
        return (emphasis * (values - best) / spread).masked_fill(~real, -math.inf).softmax(1).nan_to_num()

    def regret_costs(self, values: np.ndarray, realised_costs: np.ndarray) -> np.ndarray:
        """The expected cost has the same mean as the realised one, and far less noise."""
        return -values
