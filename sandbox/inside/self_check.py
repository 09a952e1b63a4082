"""Put a ranker of our own through every request, before any submission arrives.

Sealing and running a graph rest on private parts of torch, and on Python's import hooks. If a new version has changed
one, it must fail here, where the fault is plainly ours. Later, the same error would be blamed on a submission.
"""

import sys

import numpy as np

from resolvent.convergence import Schedule
from sandbox.inside.fit import Fitter
from sandbox.inside.importer import PACKAGE, import_entry
from sandbox.inside.sealing.seal import seal_modules
from sandbox.messages import Array, Hold, Inputs, Inspect, Model, Refused, Score, Seal, Survey, Train

# Each line of `forward` takes another path through the tracer or the interpreter.
RANKER = b"""
import torch
from torch import nn

from resolvent.operands import is_tracing

class Ranker(nn.Module):
    def __init__(self):
        super().__init__()
        is_tracing()
        self.net = nn.Sequential(nn.Linear(2, 4), nn.GELU(), nn.Linear(4, 1))
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        is_tracing()
        repr(self.calls)
        self.calls += 1
        x = nn.functional.scaled_dot_product_attention(*3 * [x[:, None]], torch.eye(3).bool())[:, 0]
        mixed = torch.einsum("bkf,f->bkf", x, torch.tensor([100.0, 200.0]))
        return torch.linalg.solve(2 * torch.eye(3), self.net(mixed)).squeeze(-1)
"""


def check_sealing_and_training() -> None:
    """Raises whatever goes wrong. This also pays torch's first-use costs, while files can still be read."""
    finders = sys.meta_path.copy()
    ranker = import_entry({"ranker.py": RANKER, "entry.py": b"from .ranker import Ranker"}, "entry.py").Ranker
    sealed = seal_modules(ranker, Seal({}, "", {"K": 3, "F": 2}, seeds=[0], batch=4, steps=4))
    sys.meta_path[:] = finders
    for name in [name for name in sys.modules if name.startswith(PACKAGE)]:
        del sys.modules[name]

    model, fitter = Model(sealed.graph, sealed.tensors[0], 4), Fitter()
    inputs = Inputs.of(np.arange(24, dtype=np.float32).reshape(4, 3, 2), None)
    values = Array.of(np.eye(4, 3, dtype=np.float32))
    for request in (
        Survey(model, inputs),
        Hold(inputs),
        Train(model, values, Array.of(np.arange(4) > 2), "hit", Schedule(4, 0.01, holds_back=True), 4, 0),
        Score([model], inputs, 0),
        Inspect(model, inputs, 0),
    ):
        if isinstance(reply := fitter.answer(request), Refused):
            raise RuntimeError(reply.reason)
