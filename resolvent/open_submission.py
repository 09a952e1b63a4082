"""`fit` and `score` for an open submission whose torch module is trained by our loop."""

from typing import Any, Protocol

import numpy as np
import torch
from torch import nn

from resolvent.ranker import caller
from resolvent.training import train


class TrainingArrays(Protocol):
    features: np.ndarray  # [N, K, F]
    values: np.ndarray  # [N, K], higher is better
    mask: np.ndarray  # [N, K], True for a real candidate


def fit_module(module: nn.Module, episodes: TrainingArrays, spec: dict[str, Any]) -> nn.Module:
    """Train `module` in place, by the bed's recipe in `spec`, and return it in eval mode. Raises `Diverged`."""
    features, values, mask = map(torch.from_numpy, (episodes.features, episodes.values, episodes.mask))
    score_module(module.eval(), episodes.features[:2], episodes.mask[:2])  # so that lazy layers get their parameters
    train(
        caller(module)[0],
        [parameter for parameter in module.train().parameters() if parameter.requires_grad],
        features,
        values,
        mask,
        objective=spec["objective"],
        seed=spec["seed"],
        **spec["recipe"],
    )
    return module.eval()


@torch.no_grad()
def score_module(module: nn.Module, features: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the module's scores [B, K] for `features` [B, K, F], without any penalty that it adds."""
    output = caller(module)[0](torch.tensor(features), torch.tensor(mask))
    return (output[0] if isinstance(output, tuple) else output).double().numpy()
