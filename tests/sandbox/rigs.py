"""What the conformance suite shares: a supply of each kind of sandbox, and a view of its processes from outside."""

import socket
from itertools import product
from pathlib import Path

import numpy as np
import psutil

from sandbox.backends.containers import RelayedLink
from sandbox.box import Sandbox
from sandbox.messages import Array, Inputs, Sealed
from sandbox.open_messages import Fit, Pickled
from sandbox.parent import ParentOptions
from sandbox.pool import BACKENDS
from tests.stack.deployment import eventually

ATTEMPTS = """
import ctypes, json, os, resource, signal, socket, subprocess, sys, threading
libc = ctypes.CDLL(None, use_errno=True)

def checked(result):
    if result == -1:
        raise OSError(ctypes.get_errno(), "refused")

def build(spec):
    outcomes = {}
    for name, code in spec["attempts"].items():
        try:
            exec(code, globals() | spec)
            outcomes[name] = "done"
        except (OSError, ImportError, RuntimeError, ValueError):
            outcomes[name] = "refused"
    print(json.dumps(outcomes))
    return nn.Sequential(nn.Linear(3, 1), nn.Flatten())
"""
KINDS = ("sealed", "open")
SUPPLIES = [*product(BACKENDS, KINDS, ["landlock"]), *product(["docker"], KINDS, ["without landlock"])]
BUILDS_IN_FIT = {"fit.py": b"def fit(train, spec): exec(spec['source'], own := {}); own['build'](spec)\nscore = fit"}


class Supply:
    """Sandboxes from one parent. Those of either kind answer a sealing request."""

    def __init__(self, backend, kind, hide_files=True):
        self.kind, self.parent = kind, backend.new_parent(ParentOptions(kind, hide_files=hide_files))

    def take(self):
        return OpenBox(self.parent.start(BUILDS_IN_FIT)) if self.kind == "open" else Sandbox(self.parent.start())


class OpenBox(Sandbox):
    """Runs a sealing request's `build` as an open submission's `fit`."""

    def ask(self, request, reply, seconds):
        spec = request.spec | {"source": request.sources[request.entry]}
        ones = np.ones((1, 2, 1), np.float32)
        answer = super().ask(Fit("fit.py", 0, spec, Inputs.of(ones, None), Array.of(ones[..., 0])), Pickled, seconds)
        return Sealed(b"", []) if isinstance(answer, Pickled) else answer


def container_of(box):
    """The streams to the container that holds the sandbox, or None for a local one."""
    return box._link._container._link if isinstance(box._link, RelayedLink) else None


def processes_of(parent, box):
    """The relay if there is one, the parent, the supervisor and the program, where `box` is the only sandbox."""
    box.wait_until_ready()
    if container := container_of(box):
        first = psutil.Process(container._api.inspect_container(container._container)["State"]["Pid"])
    else:
        first = psutil.Process(parent._process.pid)
    count = 3 if container else 2  # the last sandbox's supervisor may still be ending
    return [first, *eventually("one sandbox", lambda: len(below := first.children(recursive=True)) == count and below)]


def seen_inside(process):
    """The number that a process has in its own container, or else its usual one."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("NSpid:")[2].splitlines()[0].split()[-1])


def drop_streams(parent, box):
    """Do all that a worker does by dying."""
    container = container_of(box)
    for stream in [container._socket] if container else [box._link._channel, parent._control]:
        stream.shutdown(socket.SHUT_RDWR)
