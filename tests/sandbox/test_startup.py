"""A torch or Python that our code cannot work with is our fault, and is found before any submission runs."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from resolvent.errors import SandboxError
from sandbox.backends.local import LocalBackend
from sandbox.box import Sandbox
from sandbox.environment import ENVIRONMENT

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="this code runs inside a sandbox")

# Loads torch once. Then, in a fork for each name, removes that name and prints what a sandbox would say.
WITHOUT_EACH_NAME = """
import gc, os, pkgutil, sys, torch
from sandbox.inside.process.startup import load_program
from sandbox.parent import ParentOptions

gc.freeze()
for name in sys.argv[1:]:
    if os.fork() == 0:
        owner, _, attribute = name.rpartition(".")
        delattr(pkgutil.resolve_name(owner), attribute)
        if (program := load_program(ParentOptions("sealed"), None)).__name__ != "serve":
            print(name, end=" ", file=sys.stderr)
            program(None)
        os._exit(0)
    os.wait()
"""


def private_names():
    """Every private name of torch's modules that our code spells out or imports."""
    source = "\n".join(path.read_text() for each in ("resolvent", "sandbox") for path in (ROOT / each).rglob("*.py"))
    source = re.sub(r"^from (torch\S*) import (.+)$", _spelt_out, source, flags=re.MULTILINE)
    names = {re.sub(r"(DispatchKey)\..*", r"\1", name) for name in re.findall(r"\btorch(?:\.\w+)+", source)}
    return sorted(name for name in names if re.search(r"\._[^_]", name) and not name.startswith("torch.ops."))


def _spelt_out(statement):
    return " ".join(f"{statement[1]}.{name.split()[0]}" for name in statement[2].split(","))


def test_the_check_at_start_needs_every_private_name_that_we_use():
    names = private_names()
    assert "torch._C._is_fwd_grad_enabled" in names
    command = [sys.executable, "-c", WITHOUT_EACH_NAME, *names]
    said = subprocess.run(command, env=os.environ | ENVIRONMENT, cwd=ROOT, capture_output=True, text=True).stderr
    assert [name for name in names if f"{name} daedalus failed its own check" not in said] == [], said


def test_a_moved_name_is_our_fault_and_the_cause_is_given(open_sandbox, tmp_path, monkeypatch):
    open_sandbox("local")
    (tmp_path / "sitecustomize.py").write_text("import torch; del torch._C._dispatch_has_kernel")
    monkeypatch.syspath_prepend(tmp_path)
    backend = LocalBackend()
    with Sandbox(backend.start()) as box, pytest.raises(SandboxError, match=r"and torch \d.*_dispatch_has_kernel"):
        box.wait_until_ready()
    backend.close()
