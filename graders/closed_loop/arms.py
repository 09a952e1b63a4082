"""The arms of a trial: saved rerankers, graded rankers and plain functions, each made into a `Reranker`."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, deserialize
from safetensors.torch import save
from torch import nn

from beds.logs.bed_file import feature_names
from beds.logs.build import default_budget
from beds.logs.labels import BASE
from graders.closed_loop.fingerprint import fingerprint
from graders.closed_loop.task import FileFunction, UserFile, split_reference
from graders.intake.archive import pack
from graders.intake.source import read_source
from graders.trained_module import load_module
from resolvent.errors import Rejection, UsageError
from resolvent.planners import ModuleReranker
from resolvent.reranker import Array, Reranker, ValueReranker, load

ArmLike = Reranker | nn.Module | Callable[..., Any] | str | PathLike[str]
DEFAULT_FUNCTION, DEFAULT_WEIGHTS = "costs", "weights.safetensors"


@dataclass(frozen=True)
class Arm:
    """One way to rank. `code` is the user's own part of `reranker`, and `digest` identifies what it does."""

    name: str
    reranker: Reranker
    code: Any
    digest: str


def plain_arm(name: str = "the plain planner") -> Arm:
    return Arm(name, Reranker(), None, name)


def make_arm(name: str, given: ArmLike, open_file: Callable[[Path], UserFile] = UserFile) -> Arm:
    """Make an arm from a reranker, a graded ranker's module, a function of `(predicted, base_costs)`, or a path.

    A path is that of a saved reranker, `FILE.py[:FUNCTION]`, or `SUBMISSION[:WEIGHTS]`. Raises `UsageError` if `given`
    is none of these.
    """
    if isinstance(given, str | PathLike):
        given = _read(str(given), open_file)
    if type(given) in (Reranker, ValueReranker):
        assert isinstance(given, Reranker)
        return Arm(name, given, None, fingerprint(given.to_bytes()))
    reranker: Any
    if isinstance(given, SubmissionReranker):
        return Arm(name, given, None, fingerprint(given.source.sources, given.source.manifest.params, given.weights))
    if isinstance(given, FunctionReranker):
        return Arm(name, given, None, fingerprint(given.load()))
    if callable(getattr(given, "costs", None)):
        reranker = given
    elif isinstance(given, nn.Module):
        reranker = ModuleReranker(given)
    elif callable(given):
        reranker = FunctionReranker(given)
    else:
        raise UsageError(
            f"The arm {name!r} is a {type(given).__name__}. Pass a reranker, a torch module that gives scores, "
            "a function of (predicted, base_costs), or a path."
        )
    return Arm(name, reranker, given, fingerprint(given.ranker if isinstance(given, ModuleReranker) else given))


class FunctionReranker(Reranker):
    """A function of `(predicted, base_costs)`. It is also given `features` and `realised` if it names them."""

    def __init__(self, source: Callable[..., Any] | FileFunction) -> None:
        self.source = source
        try:
            signature = inspect.signature(self.load())
            self.wanted = {"features", "realised"} & set(list(signature.parameters)[2:])
            signature.bind(None, None, **dict.fromkeys(self.wanted))
        except TypeError as error:
            raise UsageError(f"An arm must be a function of (predicted, base_costs): {error}.") from None

    def load(self) -> Callable[..., Any]:
        return self.source.load() if isinstance(self.source, FileFunction) else self.source

    def costs(
        self, predicted: Any, base_costs: Array, features: Any = None, realised: Callable[[], Any] | None = None
    ) -> Array:
        optional = {"features": features, "realised": realised}
        return self.load()(predicted, base_costs, **{name: optional[name] for name in self.wanted})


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


def _read(text: str, open_file: Callable[[Path], UserFile]) -> Reranker:
    path, part = split_reference(text)
    if path.is_dir():
        return SubmissionReranker(path, Path(part) if part else path / DEFAULT_WEIGHTS)
    if path.suffix == ".py":
        return FunctionReranker(FileFunction(open_file(path.resolve()), part or DEFAULT_FUNCTION))
    return load(text)
