"""What every backend promises, to sealed and to open submissions.

The tripwire is off, so it is the operating system that is tested. Each attempt aims at a file, listener or process
that its own test made.
"""

import json
import os
import resource
import signal
import socket
import subprocess
import sys
import threading
import time
import uuid
from contextlib import suppress
from functools import partial
from itertools import product
from textwrap import dedent, indent
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from docker.errors import NotFound

from resolvent.errors import HostBusy, SandboxError, WorkStopped
from sandbox.box import MAX_LOG_BYTES, Sandbox
from sandbox.docker import DockerBackend, DockerLink
from sandbox.messages import Array, Inputs, Refused, Sealed, frame
from sandbox.open_messages import Fit, Pickled
from sandbox.open_parent import ParentOptions
from sandbox.pool import BACKENDS, WarmPool, open_backend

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
SUPPLIES = [*product(BACKENDS, ("sealed", "open")), ("docker", "open without Landlock")]
BUILDS_IN_FIT = {"fit.py": b"def fit(train, spec): exec(spec['source'], own := {}); own['build'](spec)\nscore = fit"}


class OpenSupply:
    """Stands in for a `WarmPool`. Its sandboxes run a sealing request's `build` as an open submission's `fit`."""

    def __init__(self, parent):
        self.take, self.stock, self.close = lambda: OpenBox(parent.start(BUILDS_IN_FIT)), lambda _: None, parent.close


class OpenBox(Sandbox):
    def ask(self, request, reply, seconds):
        spec = request.spec | {"source": request.sources[request.entry]}
        ones = np.ones((1, 2, 1), np.float32)
        answer = super().ask(Fit("fit.py", 0, spec, Inputs.of(ones, None), Array.of(ones[..., 0])), Pickled, seconds)
        return Sealed(b"", []) if isinstance(answer, Pickled) else answer


@pytest.fixture(scope="module", params=BACKENDS)
def backend(request, open_sandbox):
    return open_sandbox(request.param)


@pytest.fixture(scope="module", params=SUPPLIES, ids="-".join)
def supply(request, open_sandbox, settings):
    """Keeps the next sandbox warming while a test uses this one."""
    name, kind = request.param
    backend = open_sandbox(name)
    if kind == "sealed":
        supply = WarmPool(open_backend(name, settings.sandbox_image, settings.sandbox_runtime))
    else:
        supply = OpenSupply(backend.open_parent(ParentOptions(with_torch=True, hide_files=kind == "open")))
    yield supply
    supply.close()


@pytest.fixture
def box(supply):
    with supply.take() as taken:
        supply.stock(1)
        yield taken


@pytest.fixture
def succeeding(box, succeeding_in):
    return partial(succeeding_in, box)


@pytest.fixture
def succeeding_in(seal_request):
    """The names of the attempts that a sandbox let through."""

    def attempt(box, attempts, **facts):
        spec = {"attempts": {**attempts, "control": "open(os.__file__).read()"}, **facts}
        reply = box.ask(seal_request(ATTEMPTS, spec=spec, seeds=[0], tripwire=False), Sealed, 60)
        assert isinstance(reply, Sealed), reply
        outcomes = json.loads(box.finish())
        assert outcomes.pop("control") == "done"
        assert outcomes.keys() == attempts.keys()
        return {name for name, outcome in outcomes.items() if outcome == "done"}

    return attempt


@pytest.fixture
def run(box, seal_request):
    def ran(body, seconds=60):
        source = "\nimport os, signal, sys, time\ndef build(spec):\n" + indent(dedent(body), "    ")
        return box.ask(seal_request(source, tripwire=False), Sealed, seconds)

    return ran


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


def test_leaves_nothing_for_the_next_job(box, succeeding, succeeding_in, supply):
    attempts = {folder: f"open('{folder}/' + name, 'x')" for folder in ("/tmp", "/dev/shm", "/dev/mqueue", ".")}
    attempts |= {
        "memfd": "checked(libc.memfd_create(name.encode(), 0))",
        "shared memory": "checked(libc.shmget(0, 4096, 0o1600))",
        "lock": "import fcntl; fcntl.flock(open(os.__file__), fcntl.LOCK_SH)",
        "own memory": "torch.left_behind = True",
    }
    assert succeeding(attempts, name=f"canary-{uuid.uuid4()}") == {"own memory"}
    box.close()
    with supply.take() as following:
        assert not succeeding_in(following, {"found": "from torch import left_behind"})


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


@pytest.mark.parametrize(
    ("body", "code", "limit"),
    [
        ("kept = [torch.UntypedStorage(2**28) for _ in range(64)]", "memory_limit", "passed the memory limit of"),
        ("os.fork() or os._exit(0)", "denied", "no other process"),
        ("open('/tmp/daedalus-canary', 'x')", "denied", "no disk space"),
    ],
    ids=["memory", "processes", "disk"],
)
def test_a_cap_is_named(run, body, code, limit):
    reply = run(body)
    assert isinstance(reply, Refused)
    assert reply.code == code
    assert limit in reply.reason


def test_output_is_capped(run, box):
    with pytest.raises(WorkStopped, match="output limit of 1 MiB"):
        run("while True: print('x' * 999)")
    assert len(box.log) == MAX_LOG_BYTES


def test_time_is_capped_by_a_kill_that_cannot_be_ignored_and_the_log_is_kept(run, box):
    with pytest.raises(WorkStopped, match="time limit of 2 s"):
        run(
            """
            print("so far")
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            while True: pass
            """,
            seconds=2,
        )
    assert box.log == "so far\n"
    assert box._exit_status == -signal.SIGKILL


@pytest.mark.parametrize(
    "body",
    [
        "time.sleep(600)",
        "os.close(1), os.close(2), time.sleep(600)",
        "while True: sum(range(20_000)), time.sleep(0.02)",
        "while True: os.write(2, b'\\xff[0.0,0.0,-9]\\n'), time.sleep(0.01)",
    ],
    ids=["sleeps", "closes its log", "dozes", "imitates the supervisor"],
)
def test_sleep_counts_against_the_time_limit(run, body):
    with pytest.raises(WorkStopped, match=r"time limit of 1 s.* s asleep"):
        run(body, seconds=1)


@pytest.mark.parametrize("body", ["os._exit(137)", "os.abort()"])
def test_its_own_death_is_the_candidates_fault(run, body):
    with pytest.raises(WorkStopped, match="process ended"):
        run(body)


@pytest.fixture
def watched(backend, settings):
    """A sandbox from a backend of its own, and its supervisor and program."""
    known = set(psutil.Process().children(recursive=True))
    fresh = open_backend(backend.name, settings.sandbox_image, settings.sandbox_runtime)
    link = fresh.start()
    with Sandbox(link) as box:
        box.wait_until_ready()
        if isinstance(link, DockerLink):
            supervisor = psutil.Process(link._api.inspect_container(link._container)["State"]["Pid"])
        else:
            (parent,) = set(psutil.Process().children()) - known
            (supervisor,) = parent.children()
        yield box, link, [supervisor, *supervisor.children()]
    fresh.close()


def test_a_kill_from_outside_is_our_fault(watched, seal_request):
    box, _, (_, program) = watched
    program.kill()
    with pytest.raises(SandboxError, match="killed from outside"):
        box.ask(seal_request("\nwhile True: pass"), Sealed, 60)


@pytest.mark.parametrize("paused", ["program", "sandbox", "host"])
def test_a_pause_longer_than_the_limit_is_not_charged(watched, seal_request, monkeypatch, paused):
    """Both the request and the reply are larger than the streams' buffers, so that each side waits for the other."""
    box, link, processes = watched
    source = "\ndef build(spec): return nn.Sequential(nn.Linear(3, 200_000), nn.Linear(200_000, 1), nn.Flatten())"
    request = seal_request(source, files={"padding.py": "#" * (4 << 20)}, seeds=[0], batch=2, compare=False)
    if paused == "host":
        receive, pauses = link.receive, [4]

        def receive_late(seconds):
            if seconds and pauses:
                time.sleep(pauses.pop())
            return receive(seconds)

        monkeypatch.setattr(link, "receive", receive_late)
    else:
        stopped = processes if paused == "sandbox" else processes[1:]
        for process in stopped:
            process.suspend()
        threading.Timer(4, lambda: [process.resume() for process in stopped]).start()
    assert isinstance(box.ask(request, Sealed, 3), Sealed)


def test_a_sandbox_that_gets_no_time_is_the_hosts_fault(watched, seal_request, monkeypatch):
    box, _, (_, program) = watched
    monkeypatch.setattr("sandbox.box.STALL_SECONDS", 2)
    program.suspend()
    with pytest.raises(HostBusy, match="overloaded or the sandbox is paused"):
        box.ask(seal_request("\nwhile True: pass"), Sealed, 1)
    assert not box.is_alive()


def test_cannot_get_at_its_supervisors_reports(watched, succeeding_in):
    box, link, (supervisor, _) = watched
    attempts = {part: f"open(f'/proc/{{pid}}/{part}', 'rb')" for part in ("fd/2", "mem")}
    assert not succeeding_in(box, attempts, pid=1 if isinstance(link, DockerLink) else supervisor.pid)


def test_running_out_of_file_descriptors_is_the_hosts_fault(backend, settings):
    pool = WarmPool(open_backend(backend.name, settings.sandbox_image, settings.sandbox_runtime))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
    try:
        with pytest.raises(HostBusy, match="Too many open files"):
            pool.take()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        pool.close()


@pytest.mark.parametrize("ending", ["closed", "worker dies"])
def test_nothing_is_left_running_or_on_disk(watched, seal_request, ending):
    box, link, processes = watched
    link.send(memoryview(frame(seal_request("\nwhile True: pass"))), 5)
    if ending == "closed":
        box.close()
    else:  # all that a dead worker does is to drop its sockets
        (link._socket if isinstance(link, DockerLink) else link._channel).shutdown(socket.SHUT_RDWR)
    assert len(processes) == 2
    assert not psutil.wait_procs(processes, timeout=20)[1]
    if isinstance(link, DockerLink):
        with suppress(NotFound):
            link._api.wait(link._container, timeout=20, condition="removed")
        assert not link._api.containers(all=True, filters={"id": link._container})


def test_docker_can_be_reached_through_a_stream_that_cannot_be_selected(open_sandbox, seal_request, monkeypatch):
    """As on Windows, where the stream is a named pipe."""
    backend = open_sandbox("docker")
    attach = backend._api.attach_socket

    def attach_pipe(*arguments):
        streams = attach(*arguments)
        methods = {name: getattr(streams._sock, name) for name in ("recv_into", "sendall", "settimeout", "shutdown")}
        return SimpleNamespace(_response=streams._response, **methods)

    monkeypatch.setattr(backend._api, "attach_socket", attach_pipe)
    source = "\ndef build(spec): return nn.Sequential(nn.Linear(3, 1), nn.Flatten())"
    with Sandbox(backend.start()) as box:
        assert isinstance(box.ask(seal_request(source, files={"keys.py": "\x10\x11" * 500_000}), Sealed, 60), Sealed)


def test_a_pool_can_be_closed_while_python_exits(open_sandbox):
    open_sandbox("local")
    script = """
        import atexit
        from sandbox.pool import WarmPool, open_backend
        pool = WarmPool(open_backend("local", "", None))
        pool.stock(2)
        atexit.register(lambda: (pool.close(), print("closed")))
    """
    ended = subprocess.run([sys.executable, "-c", dedent(script)], capture_output=True, text=True)
    assert (ended.stdout, ended.stderr) == ("closed\n", "")


def test_a_missing_image_is_named(open_sandbox):
    open_sandbox("docker")
    with pytest.raises(SandboxError, match="'daedalus-no-such-image' is missing"):
        DockerBackend("daedalus-no-such-image", None).start()


def test_grading_is_refused_where_no_sandbox_can_start(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/nothing")
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(SandboxError, match=r"needs Linux.*Docker cannot be reached.*Nothing is graded"):
        open_backend(None, "daedalus-sandbox", None)
