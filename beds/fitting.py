"""Training a bed's own world model. Import it late: torch costs a second, which a prepared bed need not pay."""

from collections.abc import Callable

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from beds.bed import Floats


def fit_in_place(
    weights: dict[str, Floats], loss: Callable[[dict[str, Tensor], Tensor], Tensor], batches: np.ndarray, rate: float
) -> None:
    """One cycle of Adam on `loss(parameters, rows)`, with a step for each row of `batches`."""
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
    """OpenMP's threads spin while they wait for each other, which on a busy machine takes tens of times as long."""
    torch.get_num_threads()  # torch sets its threads up on first use, which would undo the limit
    return threadpool_limits(1)
