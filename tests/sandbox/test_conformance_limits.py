"""Every backend holds each sandbox to its own limits, and charges it only for the time that it uses."""

import signal
import threading
import time
from textwrap import dedent, indent

import pytest

from resolvent.errors import HostBusy, SandboxError, WorkStopped
from sandbox.box import MAX_LOG_BYTES
from sandbox.environment import MEMORY_BYTES, OPEN_MEMORY_BYTES
from sandbox.messages import Refused, Sealed
from tests.sandbox.rigs import Supply, processes_of


@pytest.fixture
def run(box, seal_request):
    def ran(body, seconds=60):
        source = "\nimport os, signal, sys, time\ndef build(spec):\n" + indent(dedent(body), "    ")
        return box.ask(seal_request(source, tripwire=False), Sealed, seconds)

    return ran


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


def test_a_sandbox_starts_with_all_its_allowances_after_one_that_used_them_up(run, box, supply, seal_request):
    memory = OPEN_MEMORY_BYTES if supply.kind == "open" else MEMORY_BYTES
    uses = f"kept = torch.UntypedStorage({memory * 3 // 4}); print('x' * 900_000)"
    with pytest.raises(WorkStopped, match="time limit"):
        run(f"{uses}\nwhile True: pass", seconds=1)
    box.close()
    source = f"\n{uses}\ndef build(spec): return nn.Sequential(nn.Linear(3, 1), nn.Flatten())"
    with supply.take() as following:
        assert isinstance(following.ask(seal_request(source), Sealed, 60), Sealed)
        assert following.finish() == "x" * 900_000 + "\n"
    assert following.seconds_used < box.seconds_used


@pytest.fixture(scope="module")
def sealed(backend):
    supply = Supply(backend, "sealed")
    yield supply
    supply.parent.close()


@pytest.fixture
def watched(sealed):
    """A sandbox, and its supervisor and program."""
    with sealed.take() as box:
        yield box, processes_of(sealed.parent, box)[-2:]


def test_a_kill_from_outside_is_our_fault(watched, seal_request):
    box, (_, program) = watched
    program.kill()
    with pytest.raises(SandboxError, match="killed from outside"):
        box.ask(seal_request("\nwhile True: pass"), Sealed, 60)


@pytest.mark.parametrize("paused", ["program", "sandbox", "host"])
def test_a_pause_longer_than_the_limit_is_not_charged(watched, seal_request, monkeypatch, paused):
    """Both the request and the reply are larger than the streams' buffers, so that each side waits for the other."""
    box, processes = watched
    source = "\ndef build(spec): return nn.Sequential(nn.Linear(3, 200_000), nn.Linear(200_000, 1), nn.Flatten())"
    request = seal_request(source, files={"padding.py": "#" * (4 << 20)}, seeds=[0], batch=2, compare=False)
    if paused == "host":
        receive, pauses = box._link.receive, [4]

        def receive_late(seconds):
            if seconds and pauses:
                time.sleep(pauses.pop())
            return receive(seconds)

        monkeypatch.setattr(box._link, "receive", receive_late)
    else:
        stopped = processes if paused == "sandbox" else processes[1:]
        for process in stopped:
            process.suspend()
        threading.Timer(4, lambda: [process.resume() for process in stopped]).start()
    assert isinstance(box.ask(request, Sealed, 3), Sealed)


def test_a_sandbox_that_gets_no_time_is_the_hosts_fault(watched, seal_request, monkeypatch):
    box, (_, program) = watched
    monkeypatch.setattr("sandbox.box.STALL_SECONDS", 2)
    program.suspend()
    with pytest.raises(HostBusy, match="overloaded or the sandbox is paused"):
        box.ask(seal_request("\nwhile True: pass"), Sealed, 1)
    assert not box.is_alive()
