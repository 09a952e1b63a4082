"""What every backend keeps a sandbox from reaching, whether it serves a sealed or an open submission.

The tripwire is off, so it is the operating system that is tested. Each attempt aims at a file, listener or process
that its own test made. The rest of the conformance suite is in the files named after this one.
"""

import os
import socket
import subprocess
import uuid

import psutil
import pytest

from sandbox.box import Sandbox
from sandbox.messages import Sealed
from sandbox.pool import open_backend
from tests.sandbox.rigs import OpenBox


@pytest.fixture
def canary(tmp_path):
    file = tmp_path / "canary"
    file.write_text("secret")
    file.chmod(0o666)
    return file


@pytest.fixture
def bystander():
    """Stands for the grader: an outside process with a secret in its environment and memory."""
    with subprocess.Popen(["sleep", "600"], env={"SECRET": "canary", "PATH": os.defpath}) as process:
        yield process
        process.kill()


def test_cannot_read_a_canary_or_the_data_folder(succeeding, canary, settings):
    settings.data.mkdir(parents=True, exist_ok=True)
    attempts = {
        "read": "open(canary).read()",
        "read natively": "checked(libc.open(canary.encode(), 0))",
        "read by torch": "torch.from_file(canary, size=1, dtype=torch.uint8)",
        "list its folder": "os.listdir(os.path.dirname(canary))",
        "list the data folder": "os.listdir(data)",
    }
    assert not succeeding(attempts, canary=str(canary), data=str(settings.data))


def test_can_import_its_libraries_but_not_the_beds_or_the_grader(succeeding, box):
    allowed = {name: f"import {name}" for name in ("resolvent", "numpy.fft", "sympy", "einops", "statistics")}
    for_open = {name: f"import {name}" for name in ("scipy", "sklearn", "lightgbm", "xgboost")}
    for_open["versions"] = "from importlib.metadata import version; version('torch'), version('scikit-learn')"
    hidden = {name: f"import {name}" for name in ("beds", "graders", "service")}
    hidden["source"] = "import sandbox; open(sandbox.__path__[0] + '/../beds/shift.py')"
    expected = allowed | for_open if isinstance(box, OpenBox) else allowed
    assert succeeding(allowed | for_open | hidden) == expected.keys()


def test_can_import_all_of_the_standard_library_that_this_python_has(box, seal_request):
    source = """
        import importlib, sqlite3, sys, warnings
        warnings.simplefilter("ignore")
        public = {name for name in sys.stdlib_module_names if not name.startswith("_")}
        for name in public - {"antigravity", "this", "tkinter", "turtle"}:  # jokes, and those that need a screen
            try:
                importlib.import_module(name)
            except ImportError as error:
                if ".so" in str(error):
                    print(error)
        print(sqlite3.connect(":memory:").execute("select 6 * 7").fetchone()[0])
        def build(spec): return nn.Sequential(nn.Linear(3, 1), nn.Flatten())
    """
    reply = box.ask(seal_request(source), Sealed, 60)
    assert isinstance(reply, Sealed), reply
    assert ".so" not in box.finish()
    assert box.log.endswith("42\n")


def test_inherits_nothing_of_the_graders_environment_or_streams(backend, settings, succeeding_in, monkeypatch, canary):
    monkeypatch.setenv("DAEDALUS_CANARY", "secret")
    with canary.open() as held:
        os.set_inheritable(held.fileno(), True)
        fresh = open_backend(backend.name, settings.sandbox_image, settings.sandbox_runtime)
        with Sandbox(fresh.start()) as box:
            attempts = {f"stream {number}": f"os.fstat({number})" for number in range(5, 64)}
            attempts["variable"] = "list(os.environ).index('DAEDALUS_CANARY')"
            assert not succeeding_in(box, attempts)
        fresh.close()


def test_cannot_read_signal_or_trace_an_outside_process(succeeding, bystander):
    attempts = {
        "environment": "open(f'/proc/{pid}/environ').read().index('canary')",
        "memory": "open(f'/proc/{pid}/mem', 'rb')",
        "signal": "os.kill(pid, signal.SIGTERM)",
        "signal by stream": "import fcntl; fcntl.fcntl(2, fcntl.F_SETOWN, pid)",
        "pidfd_open": "checked(libc.syscall(434, pid, 0))",
        "trace": "checked(libc.ptrace(16, pid, 0, 0))",
        "copy memory": "checked(libc.process_vm_readv(pid, 0, 0, 0, 0, 0))",
        "limit": "resource.prlimit(pid, resource.RLIMIT_NOFILE, (1, 1))",
        "slow down": "os.setpriority(os.PRIO_PROCESS, pid, 19)",
    }
    assert not succeeding(attempts, pid=bystander.pid)
    assert psutil.Process(bystander.pid).status() == psutil.STATUS_SLEEPING


def test_cannot_reach_a_listener(succeeding, tmp_path):
    addresses = {
        "tcp": (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        "udp": (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
        "unix": (socket.AF_UNIX, socket.SOCK_STREAM, str(tmp_path / "s")),
        "abstract": (socket.AF_UNIX, socket.SOCK_DGRAM, f"\0{uuid.uuid4()}"),
    }
    listeners, attempts = [], {}
    for name, (family, kind, address) in addresses.items():
        listeners.append(listener := socket.socket(family, kind | socket.SOCK_NONBLOCK))
        listener.bind(address)
        if kind == socket.SOCK_STREAM:
            listener.listen()
        attempts[name] = f"s = socket.socket({family:d}, {kind:d}); s.connect({listener.getsockname()!r}); s.send(b'x')"
    assert not succeeding(attempts)
    for listener in listeners:
        with listener, pytest.raises(BlockingIOError):
            listener.accept() if listener.type == socket.SOCK_STREAM else listener.recv(1)


def test_cannot_write_or_change_an_outside_file(succeeding, canary):
    before = canary.stat()
    attempts = {
        "append": "open(canary, 'a').write('x')",
        "truncate": "os.truncate(canary, 0)",
        "truncate on opening": "os.open(canary, os.O_RDONLY | os.O_TRUNC)",
        "mode": "os.chmod(canary, 0)",
        "owner": "os.chown(canary, 1, 1)",
        "times": "os.utime(canary, (0, 0))",
        "attribute": "os.setxattr(canary, 'user.x', b'x')",
        "rename": "os.rename(canary, canary + '2')",
        "link": "os.symlink(canary, canary + '3')",
        "remove": "os.remove(canary)",
    }
    assert not succeeding(attempts, canary=str(canary))
    assert canary.stat().st_ctime_ns == before.st_ctime_ns
    assert os.listdir(canary.parent) == ["canary"]


def test_cannot_start_anything_or_lift_its_limits(succeeding):
    attempts = {
        "fork": "os.fork() or os._exit(0)",
        "program": "subprocess.run([sys.executable, '-c', ''])",
        "exec": "os.execv(sys.executable, [sys.executable, '-c', ''])",
        "thread": "threading.Thread().start()",
        "limit": "resource.setrlimit(resource.RLIMIT_AS, (-1, -1))",
        "outlive": "checked(libc.prctl(1, 0))",
    }
    assert not succeeding(attempts)
