"""The arms of a trial: saved rerankers, graded rankers and plain functions, each made into a `Reranker`."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from torch import nn

from graders.closed_loop.playing.fingerprint import fingerprint
from graders.closed_loop.task import FileFunction, UserFile, split_reference
from resolvent.errors import UsageError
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
        return _read_arm(name, str(given), open_file)
    if type(given) in (Reranker, ValueReranker):
        assert isinstance(given, Reranker)
        return Arm(name, given, None, fingerprint(given.to_bytes()))
    reranker: Any
    if callable(getattr(given, "costs", None)):
        reranker = given
    elif isinstance(given, nn.Module):
        reranker = ModuleReranker(given)
    elif callable(given):
        reranker = FunctionReranker(given)
    else:
        raise UsageError(
            f"The arm {name!r} has the type {type(given).__name__}. Pass a reranker, a torch module that gives "
            "scores, a function of (predicted, base_costs), or a path."
        )
    return Arm(name, reranker, given, fingerprint(given, reads_libraries=True))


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


def _read_arm(name: str, text: str, open_file: Callable[[Path], UserFile]) -> Arm:
    path, part = split_reference(text)
    if path.is_dir():
        from graders.closed_loop.submission_arm import SubmissionReranker  # slow to import, and seldom needed

        graded = SubmissionReranker(path, Path(part) if part else path / DEFAULT_WEIGHTS)
        return Arm(
            name, graded, None, fingerprint(graded.source.sources, graded.source.manifest.params, graded.weights)
        )
    if path.suffix == ".py":
        function = FunctionReranker(FileFunction(open_file(path.resolve()), part or DEFAULT_FUNCTION))
        return Arm(name, function, None, fingerprint(function.load(), reads_libraries=True))
    return make_arm(name, load(text))
