"""Rebuild a graded submission's torch module in this process. That runs its Python outside any sandbox."""

import copy
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import nn

from graders.intake.source import RankerSource
from sandbox.inside.importer import PACKAGE, import_entry


def load_module(
    ranker: RankerSource | Callable[[dict[str, Any]], nn.Module], spec: dict[str, Any], weights: bytes, seed: int = 0
) -> nn.Module:
    """Build the module of a submission or of a `build` function, load `weights` into it, and put it in eval mode.

    With the `seed` that it was trained from, random tensors that are not in its `state_dict` come out the same too.
    """
    with _seeded(seed), _own_imports():
        build = import_entry(ranker.sources, ranker.entry).build if isinstance(ranker, RankerSource) else ranker
        with _seeded(seed):
            module = build(copy.deepcopy(spec))
    module.load_state_dict(safetensors.torch.load(weights))
    return module.eval()


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed as a sandbox does, and leave the caller's random generators as they were."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=[]):
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.default_generator.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


@contextmanager
def _own_imports() -> Iterator[None]:
    """Forget a submission's modules afterwards, so that the next submission can have files of the same names."""
    before = set(sys.modules)
    try:
        yield
    finally:
        for finder in [each for each in sys.meta_path if type(each).__module__ == import_entry.__module__]:
            sys.meta_path.remove(finder)
            for name in sys.modules.keys() - before:
                if name.partition(".")[0] == PACKAGE or finder.find_spec(name, None):
                    del sys.modules[name]
