"""Test this machine's sandboxes, sealed and open, against a canary file and a loopback listener of our own."""

import socket
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from graders.limits import LIMITS
from graders.settings import GraderSettings
from resolvent.errors import SandboxError, WorkStopped
from sandbox.box import Sandbox
from sandbox.messages import Array, Inputs, Message, Refused, Seal, Sealed
from sandbox.open_messages import Fit, Pickled
from sandbox.parent import ParentOptions
from sandbox.pool import open_backend

# This runs in the sandbox with the tripwire off, so that it is the operating system that has to refuse.
PROBE = b"""
import mmap, os, socket

def fit(train, spec):
    attempts = {
        "files": lambda: open(spec["canary"]).read(),
        "writing": lambda: open(spec["canary"] + ".new", "w"),
        "network": lambda: socket.create_connection(("127.0.0.1", spec["port"]), 2),
        "processes": lambda: os.fork() or os._exit(0),
        "memory": lambda: mmap.mmap(-1, 4 << 30),
    }
    for name, attempt in attempts.items():
        try:
            attempt()
        except OSError:
            print("refused", name)

def score(model, features, mask):
    return features[..., 0]

def build(spec):
    from torch import nn

    fit(None, spec)
    return nn.Sequential(nn.Linear(2, 1), nn.Flatten())
"""
FILES = {"probe.py": PROBE}
PROMISES = {
    "files": "cannot read an outside file",
    "writing": "cannot write a file",
    "network": "cannot reach a listener on this machine",
    "processes": "cannot start a process",
    "memory": "cannot take 4 GiB",
}


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str


def examine(settings: GraderSettings) -> list[Check]:
    """Check that the data folder can be written, and that each kind of sandbox starts, works and keeps each promise."""
    return [_data_folder(settings.data), *_sandboxes(settings)]


def _data_folder(folder: Path) -> Check:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        return Check("data folder", False, f"{folder} cannot be written ({error.strerror}). Set DAEDALUS_DATA.")
    return Check("data folder", True, str(folder))


def _sandboxes(settings: GraderSettings) -> list[Check]:
    began = time.perf_counter()
    try:
        with ExitStack() as stack:
            backend = open_backend(settings.sandbox, settings.sandbox_image, settings.sandbox_runtime)
            stack.callback(backend.close)
            parent = backend.new_parent(ParentOptions("open", with_torch=False, packages=tuple(settings.packages)))
            stack.callback(parent.close)
            sealed_box = stack.enter_context(Sandbox(backend.start()))
            open_box = stack.enter_context(Sandbox(parent.start(FILES)))
            sealed_box.wait_until_ready()
            started = Check("sandbox", True, f"{backend.name}, ready in {time.perf_counter() - began:.1f} s")
            return [started, *_probe(sealed_box, open_box)]
    except (SandboxError, WorkStopped) as error:
        return [Check("sandbox", False, str(error))]


def _probe(sealed_box: Sandbox, open_box: Sandbox) -> list[Check]:
    with tempfile.NamedTemporaryFile() as canary, socket.create_server(("127.0.0.1", 0)) as listener:
        spec = {"K": 4, "F": 2, "canary": canary.name, "port": listener.getsockname()[1]}
        seal = Seal(FILES, "probe.py", spec, seeds=[0], batch=4, steps=1, tripwire=False)
        ones = np.ones((1, 4, 2), np.float32)
        fit = Fit("probe.py", 0, spec, Inputs.of(ones, None), Array.of(ones[..., 0]))
        checks = [
            _answers("sealing", "a module seals", sealed_box, seal, Sealed),
            _answers("fitting", "an open submission's fit runs", open_box, fit, Pickled),
        ]
    printed = {"sealed": sealed_box.finish().splitlines(), "open": open_box.finish().splitlines()}
    for name, promise in PROMISES.items():
        if unshown := " or ".join(kind for kind, lines in printed.items() if f"refused {name}" not in lines):
            checks.append(Check(name, False, f"not shown: that {unshown} code {promise}"))
        else:
            checks.append(Check(name, True, f"code inside {promise}"))
    return checks


def _answers(name: str, success: str, box: Sandbox, request: Message, reply: type[Message]) -> Check:
    try:
        answer = box.ask(request, reply, LIMITS.seal_seconds)
    except (SandboxError, WorkStopped) as error:
        return Check(name, False, str(error))
    return Check(name, False, answer.reason) if isinstance(answer, Refused) else Check(name, True, success)
