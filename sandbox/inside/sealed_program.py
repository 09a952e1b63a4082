"""A sealed submission's sandbox runs one program: `seal` if that is the first request, and otherwise `fit`."""

import warnings
from collections.abc import Callable

import torch

import resolvent._public  # noqa: F401  (so that no submission waits for it)
from sandbox.environment import MEMORY_BYTES
from sandbox.inside.faults import Fault
from sandbox.inside.fit import Fitter
from sandbox.inside.process.startup import open_channel
from sandbox.inside.sealing.seal import seal
from sandbox.inside.self_check import check_sealing_and_training
from sandbox.messages import Seal


def serve(restrict_files: Callable[[], None]) -> None:
    """Confine this process, with its parent's `restrict_files`, and then answer the host's requests."""
    if not (channel := open_channel(restrict_files, MEMORY_BYTES)):
        return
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
    """Set torch up, and check that our code works with it."""
    warnings.filterwarnings("ignore", module="torch")
    torch.set_flush_denormal(True)
    torch.backends.mha.set_fastpath_enabled(False)  # its fused kernels exist for inference only
    torch._C._set_mkldnn_enabled(False)  # likewise its LSTM; and it is slower on tensors this small
    torch.distributions.Distribution.set_default_validate_args(False)  # the checks branch on values
    check_sealing_and_training()
