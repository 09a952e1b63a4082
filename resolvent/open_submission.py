"""`fit` and `score` for an open submission whose torch module is trained by our loop."""

from types import SimpleNamespace
from typing import Any, Protocol, cast

import numpy as np
import torch
from torch import Tensor, nn

from resolvent.convergence import Recipe
from resolvent.ranker import caller
from resolvent.training import train


class TrainingArrays(Protocol):
    features: np.ndarray  # [N, K, F]
    values: np.ndarray  # [N, K], higher is better
    mask: np.ndarray  # [N, K], True for a real candidate
    group: np.ndarray  # [N]; episodes of one group are not independent


def fit_module(module: nn.Module, episodes: TrainingArrays, spec: dict[str, Any]) -> nn.Module:
    """Train `module` in place, by the bed's recipe in `spec`, and return it in eval mode. Raises `Diverged`."""
    score_module(module.eval(), episodes.features[:2], episodes.mask[:2])  # so that lazy layers get their parameters
    train(
        _WithMask(module),
        [parameter for parameter in module.parameters() if parameter.requires_grad],
        episodes.features,
        episodes.values,
        episodes.mask,
        objective=spec["objective"],
        recipe=cast(Recipe, SimpleNamespace(**spec["recipe"])),
        group=episodes.group,
        seed=spec["seed"],
    )
    return module.eval()


@torch.no_grad()
def score_module(module: nn.Module, features: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the module's scores [B, K] for `features` [B, K, F], without any penalty that it adds."""
    output = _WithMask(module)(torch.tensor(features), torch.tensor(mask))
    return (output[0] if isinstance(output, tuple) else output).double().numpy()


class _WithMask(nn.Module):
    """Takes a mask, and passes it on only if the module takes one too."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module, self._call = module, caller(module)[0]

    def forward(self, features: Tensor, mask: Tensor) -> Any:
        return self._call(features, mask)
