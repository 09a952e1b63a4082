"""A graded submission, with the weights that `daedalus grade --save` wrote, as an arm of a trial."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, deserialize
from safetensors.torch import save

from beds.logs.bed_file import feature_names
from beds.logs.build import default_budget
from beds.logs.labels import BASE
from graders.intake.archive import pack
from graders.intake.source import read_source
from graders.trained_module import load_module
from resolvent.errors import Rejection, UsageError
from resolvent.planners import ModuleReranker
from resolvent.reranker import Array, Reranker


class SubmissionReranker(Reranker):
    """A submission with its trained weights. It is built at the first call, which shows how many features it has."""

    def __init__(self, folder: Path, weights: Path) -> None:
        try:
            self.source = read_source(pack(folder))
            if self.source.manifest.kind == "open":
                raise UsageError("An open submission has no module. Wrap its `score` in a function, and name that.")
            self.weights = weights.read_bytes() if self.source.manifest.learned or weights.exists() else save({})
            deserialize(self.weights)
        except (OSError, Rejection, SafetensorError) as error:
            raise UsageError(
                f"{str(folder)!r} cannot be an arm: {str(error).rstrip('.')}. "
                "Name a submission and what `daedalus grade --save` wrote, as FOLDER:WEIGHTS."
            ) from None
        self.built: ModuleReranker | None = None

    def costs(
        self, predicted: Any, base_costs: Array, features: Any = None, realised: Callable[[], Any] | None = None
    ) -> Array:
        if self.built is None:
            count = sum(np.shape(part)[-1] for part in (predicted, features) if part is not None)
            names = list(feature_names(count + len(BASE), has_endpoints=False, given=()))
            spec = {
                "K": np.shape(base_costs)[-1],
                "F": len(names),
                "param_budget": default_budget(len(names)),
                "features": names,
                "settings": {},
                "params": self.source.manifest.params,
            }
            self.built = ModuleReranker(load_module(self.source, spec, self.weights))
        return self.built.costs(predicted, base_costs, features)
