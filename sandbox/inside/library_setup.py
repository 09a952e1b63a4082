"""Set up the libraries that a submission's Python uses, alike for sealed and open submissions."""

import random
import sys

import numpy as np


def seed_everything(seed: int) -> None:
    """Seed Python, NumPy and, if it is loaded, torch."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


def ignore_compiling_and_threads() -> None:
    """A sandbox can start no compiler or thread, so code that asks torch for one runs without it."""
    import torch

    torch.compile = lambda code=None, **options: (lambda code: code) if code is None else code  # type: ignore[assignment]
    torch.set_num_threads = torch.set_num_interop_threads = lambda count: None  # type: ignore[assignment]
