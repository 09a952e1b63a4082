"""Test this machine's sandbox against a canary file and a loopback listener of our own."""

import socket
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from graders.limits import LIMITS
from graders.settings import GraderSettings
from resolvent.errors import SandboxError, WorkStopped
from sandbox.box import Sandbox
from sandbox.messages import Refused, Seal, Sealed
from sandbox.pool import open_backend

# This runs in the sandbox with the tripwire off, so that it is the operating system that has to refuse.
PROBE = b"""
import os, socket, torch

def build(spec):
    attempts = {
        "files": lambda: open(spec["canary"]).read(),
        "writing": lambda: open(spec["canary"] + ".new", "w"),
        "network": lambda: socket.create_connection(("127.0.0.1", spec["port"]), 2),
        "processes": lambda: os.fork() or os._exit(0),
        "memory": lambda: torch.UntypedStorage(4 << 30),
    }
    for name, attempt in attempts.items():
        try:
            attempt()
        except (OSError, RuntimeError):
            print("refused", name)
    return torch.nn.Sequential(torch.nn.Linear(2, 1), torch.nn.Flatten())
"""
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
    """Check that the data folder can be written, and that a sandbox starts, seals a module and keeps each promise."""
    return [_data_folder(settings.data), *_sandbox(settings)]


def _data_folder(folder: Path) -> Check:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        return Check("data folder", False, f"{folder} cannot be written ({error.strerror}). Set DAEDALUS_DATA.")
    return Check("data folder", True, str(folder))


def _sandbox(settings: GraderSettings) -> list[Check]:
    began = time.perf_counter()
    try:
        backend = open_backend(settings.sandbox, settings.sandbox_image, settings.sandbox_runtime)
        try:
            with Sandbox(backend.start()) as box:
                box.wait_until_ready()
                started = Check("sandbox", True, f"{backend.name}, ready in {time.perf_counter() - began:.1f} s")
                return [started, *_probe(box)]
        finally:
            backend.close()
    except (SandboxError, WorkStopped) as error:
        return [Check("sandbox", False, str(error))]


def _probe(box: Sandbox) -> list[Check]:
    with tempfile.NamedTemporaryFile() as canary, socket.create_server(("127.0.0.1", 0)) as listener:
        spec = {"K": 4, "F": 2, "canary": canary.name, "port": listener.getsockname()[1]}
        request = Seal({"probe.py": PROBE}, "probe.py", spec, seeds=[0], batch=4, steps=1, tripwire=False)
        reply = box.ask(request, Sealed, LIMITS.seal_seconds)
    printed = box.finish().splitlines()
    checks = [
        Check("sealing", isinstance(reply, Sealed), reply.reason if isinstance(reply, Refused) else "a module seals")
    ]
    for name, promise in PROMISES.items():
        held = f"refused {name}" in printed
        checks.append(Check(name, held, f"code inside {promise}" if held else f"not shown: that code inside {promise}"))
    return checks
