"""A sandbox runs one of two programs, once: `seal` if that is the first request, and otherwise `fit`."""

import gc
import os
import warnings
from collections.abc import Callable

import numpy as np
import torch

import resolvent._public  # noqa: F401  (so that no submission waits for it)
from sandbox.environment import inside_digest
from sandbox.inside.channel import Channel
from sandbox.inside.confine import confine
from sandbox.inside.faults import Fault
from sandbox.inside.fit import Fitter
from sandbox.inside.seal import seal, seal_modules
from sandbox.messages import START_MARK, Array, Hold, Inputs, Model, Ready, Seal, Train, Unready


def serve(restrict_files: Callable[[], None]) -> None:
    channel = Channel()
    try:
        confine(restrict_files)
    except Exception as error:
        channel.send(Unready(repr(error)))
        return
    os.write(2, START_MARK)
    channel.send(Ready(inside_digest()))
    request = channel.receive()
    if isinstance(request, Seal):
        try:
            channel.send(seal(request, channel.send))
        except Fault as fault:
            channel.send(fault.refusal)
        return
    fitter = Fitter()
    while request is not None and not isinstance(request, Seal):
        channel.send(fitter.answer(request))
        request = channel.receive()


def warm_up() -> None:
    """Set torch up, and pay its first-use costs on a toy of our own, while files can still be read."""
    warnings.filterwarnings("ignore", module="torch")
    torch.set_flush_denormal(True)
    torch.backends.mha.set_fastpath_enabled(False)  # its fused kernels exist for inference only
    torch._C._set_mkldnn_enabled(False)  # likewise its LSTM; and it is slower on tensors this small
    torch.distributions.Distribution.set_default_validate_args(False)  # the checks branch on values
    inside_digest()

    def toy() -> torch.nn.Module:
        return torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.GELU(), torch.nn.Linear(4, 1), torch.nn.Flatten())

    sealed = seal_modules(toy, Seal({}, "", {"K": 3, "F": 2}, seeds=[0], batch=4, steps=2))
    fitter = Fitter()
    fitter.answer(Hold(Inputs.of(np.zeros((4, 3, 2), np.float32), None)))
    values = Array.of(np.ones((4, 3), np.float32))
    fitter.answer(Train(Model(sealed.graph, sealed.tensors[0], 4), values, "hit", 2, 0.01, 0))
    gc.freeze()  # or each fork's first collection would copy every page
    gc.enable()
