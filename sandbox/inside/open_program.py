"""The program that runs an open submission's own `fit` or `score`.

The submission owns this process, so nothing here protects anything. It only serves authors who make honest mistakes.
"""

import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType, SimpleNamespace

import cloudpickle
import numpy as np

from sandbox.environment import OPEN_MEMORY_BYTES
from sandbox.inside.faults import Blame, Fault, blamed
from sandbox.inside.importer import PACKAGE
from sandbox.inside.library_setup import seed_everything
from sandbox.inside.process.startup import open_channel
from sandbox.messages import Inputs, Message
from sandbox.open_messages import MAX_MODEL_BYTES, Fit, Import, Imported, OpenRequest, Pickled, Predict, Predicted

CANDIDATES_PER_CALL = 1 << 14  # so that a network's activations fit in memory, however large the test set is

REMEDIES = {
    "No module named 'xgboost'": "XGBoost is not installed where this was graded. Install it there with "
    "`pip install 'daedalus[xgboost]'`.",
    "^(ModuleNotFound|Import)Error": "An open submission may import the standard library, torch, numpy, scipy, "
    "sklearn, lightgbm, xgboost, einops, resolvent and the operator's packages. Any other pure-Python package can "
    "travel in the archive: `pip install --no-deps --target . NAME` in the submission's folder.",
    r"fit\(\) (takes|missing)": "Define it as `def fit(train, spec):`.",
    r"score\(\) (takes|missing)": "Define it as `def score(model, features, mask):`.",
    "SimpleNamespace": "`train` has the arrays train.features, train.values, train.mask and train.group.",
    "[Pp]ickle": "fit must return something that pickles, so leave out open files, locks and generators.",
    "temporary directory": "A sandbox cannot write files, so keep the data in memory, for example in io.BytesIO.",
    "NVIDIA|CUDA": 'Grading is on a CPU, so remove .cuda() and device="cuda", and load with map_location="cpu".',
}


def serve(restrict_files: Callable[[], None]) -> None:
    """Confine this process, whose working folder holds the submission's files, and answer one request."""
    blame = Blame(os.getcwd() + os.sep, OPEN_MEMORY_BYTES, REMEDIES)
    channel = open_channel(restrict_files, OPEN_MEMORY_BYTES)
    if channel and (request := channel.receive(OpenRequest)):
        try:
            channel.send(_answer(request, blame))
        except Fault as fault:
            channel.send(fault.refusal)


def _answer(request: OpenRequest, blame: Blame) -> Message:
    seed_everything(request.seed)
    with blamed("isolation", f"Importing {request.entry}", blame):
        entry = _import_entry(Path(blame.root), request.entry)
    for name, signature in (("fit", "fit(train, spec)"), ("score", "score(model, features, mask)")):
        if not callable(getattr(entry, name, None)):
            raise Fault("isolation", f"no_{name}", f"An open submission's {request.entry} must define {signature}.")
    match request:
        case Import():
            return Imported()
        case Fit():
            return _fit(entry, request, blame)
        case Predict():
            return _predict(entry, request, blame)


def _import_entry(folder: Path, entry: str) -> ModuleType:
    """Import the entry under its file's own name, so that its author can also unpickle the model at home."""
    file = folder / entry
    sys.path[:0] = dict.fromkeys([str(file.parent), str(folder)])
    package = sys.modules[PACKAGE] = ModuleType(PACKAGE)  # the parent for relative imports
    package.__path__ = [str(folder)]
    module = ModuleType(PACKAGE + ".__entry__" if file.stem in sys.modules or "." in file.stem else file.stem)
    module.__file__, module.__package__ = str(file), ".".join([PACKAGE, *Path(entry).parent.parts])
    sys.modules[module.__name__] = module
    exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    return module


def _fit(entry: ModuleType, request: Fit, blame: Blame) -> Pickled:
    features, mask = _arrays(request.inputs)
    values = np.require(request.values.read(), requirements=["A", "W"])
    # Test episodes list their candidates in a random order, so a model must not learn from their position here.
    rng = np.random.default_rng(request.seed)
    for rows in _chunks(mask):
        shown = np.arange(len(mask[rows]))[:, None], rng.random(mask[rows].shape).argsort(1)
        for array in (features, values, mask):
            array[rows] = array[rows][shown]
    group = np.arange(len(mask)) if request.group is None else np.array(request.group)
    with blamed("isolation", "fit", blame):
        model = entry.fit(SimpleNamespace(features=features, values=values, mask=mask, group=group), request.spec)
    with blamed("isolation", "Pickling the model", blame):
        pickled = cloudpickle.dumps(model)
    if len(pickled) > MAX_MODEL_BYTES:
        reason = (
            f"The model pickles to {len(pickled) / 2**20:,.1f} MiB, and the limit is {MAX_MODEL_BYTES >> 20} MiB. "
            "Use fewer or shallower trees, and keep no training data in it."
        )
        raise Fault("budget", "model_too_large", reason)
    return Pickled(pickled)


def _predict(entry: ModuleType, request: Predict, blame: Blame) -> Predicted:
    with blamed("isolation", "Unpickling the model", blame):
        model = pickle.loads(request.model)
    features, mask = _arrays(request.inputs)
    scores = np.empty(mask.shape)
    for rows in _chunks(mask):
        with blamed("isolation", "score", blame):
            result = entry.score(model, features[rows], mask[rows])
            found = np.asarray(result.detach().double() if hasattr(result, "detach") else result)
        if found.shape != scores[rows].shape or found.dtype.kind not in "biuf":
            reason = (
                f"score must return numbers of shape [B, K], here {list(scores[rows].shape)}, but returned "
                f"{type(result).__name__} of shape {list(found.shape)}. End it with `.reshape(mask.shape)`."
            )
            raise Fault("isolation", "bad_scores", reason)
        scores[rows] = found
    return Predicted(scores.tobytes())


def _arrays(inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
    features = np.require(inputs.features.read(), requirements=["A", "W"])
    return features, inputs.mask.read().copy() if inputs.mask else np.ones(features.shape[:2], bool)


def _chunks(mask: np.ndarray) -> list[slice]:
    size = max(1, CANDIDATES_PER_CALL // mask.shape[1])
    return [slice(start, start + size) for start in range(0, len(mask), size)]
