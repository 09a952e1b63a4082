"""Import and try the libraries of open submissions in the parent, so that no sandbox pays for their first use.

A library that does not work fails here, where the fault is plainly ours.
"""

import importlib
import warnings
from importlib.util import find_spec
from typing import Any

import numpy as np

from resolvent.errors import SetupError
from sandbox.inside.library_setup import ignore_compiling_and_threads
from sandbox.inside.process.libraries import Libraries
from sandbox.parent import ParentOptions

MODULES = ("einops", "sklearn.ensemble", "sklearn.neural_network", "sklearn.pipeline", "sklearn.preprocessing")


def warm_up(options: ParentOptions, libraries: Libraries) -> None:
    with warnings.catch_warnings(action="ignore"):
        if options.with_torch:
            _warm_up_torch()
        for name in MODULES:
            importlib.import_module(name)
        _warm_up_trees()
        for package in options.packages:
            if not (names := libraries.modules_of(package)):
                raise SetupError(f"DAEDALUS_SANDBOX_PACKAGES names {package!r}, which is not installed here")
            for name in names:  # now, while the system libraries that it links to can still be read
                importlib.import_module(name)


def _warm_up_trees() -> None:
    import lightgbm

    features, labels = np.arange(8.0).reshape(4, 2), [0, 1, 0, 1]
    rankers: list[Any] = [lightgbm.LGBMRanker(n_estimators=1, verbose=-1)]
    if find_spec("xgboost"):  # it is optional
        import xgboost

        rankers.append(xgboost.XGBRanker(n_estimators=1))
    for ranker in rankers:
        ranker.fit(features, labels, group=[2, 2]).predict(features)


def _warm_up_torch() -> None:
    import torch

    import resolvent._public  # noqa: F401

    weight = torch.ones(1, requires_grad=True)
    weight.sum().backward()
    torch.optim.AdamW([weight]).step()  # the optimisers import torch's compiler, which takes a second
    torch.set_flush_denormal(True)
    ignore_compiling_and_threads()
    # Nor can a sandbox start the processes of a data loader.
    torch.utils.data.DataLoader.num_workers = property(lambda loader: 0, lambda loader, count: None)  # type: ignore[assignment]
