"""Trains a bed's world model. Import this module only where it is used, since it takes a second to import torch."""

from collections.abc import Callable

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from beds.bed import Floats

Weights = dict[str, Floats]  # an MLP's layers, as "weight0", "bias0", "weight1" and so on


def fit_in_place(
    weights: Weights, loss: Callable[[dict[str, Tensor], Tensor], Tensor], batches: np.ndarray, rate: float
) -> None:
    """Minimise `loss(parameters, rows)` with Adam on a one-cycle schedule, taking a step for each row of `batches`."""
    parameters = {name: torch.from_numpy(array).requires_grad_() for name, array in weights.items()}  # the same memory
    optimiser = torch.optim.Adam(parameters.values(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=len(batches), pct_start=0.1)
    with torch.enable_grad(), one_thread():
        for rows in torch.from_numpy(batches):
            optimiser.zero_grad()
            loss(parameters, rows).backward()
            optimiser.step()
            schedule.step()


def one_thread() -> threadpool_limits:
    """Limit torch to one thread inside a `with` block.

    OpenMP's threads spin while they wait for each other, which on a busy machine takes tens of times as long.
    """
    torch.get_num_threads()  # torch sets its threads up on first use, which would undo the limit
    return threadpool_limits(1)
