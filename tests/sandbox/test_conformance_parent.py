"""Sandboxes that come from one parent, side by side or in turn, cannot reach it or one another, nor outlive it."""

import re
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from docker.errors import NotFound

from resolvent.errors import Cancelled, SandboxError, WorkStopped
from sandbox.messages import Sealed
from tests.sandbox.rigs import container_of, drop_streams, processes_of, seen_inside
from tests.stack.deployment import eventually

ENDLESS = "\nwhile True: pass"


def attempts_on(pid):
    files = {part: f"open('/proc/{pid}/{part}', 'rb')" for part in ("mem", "environ", "maps", "fd/0", "fd/1", "fd/2")}
    calls = {
        "signal": f"os.kill({pid}, 0)",
        "trace": f"checked(libc.ptrace(16, {pid}, 0, 0))",
        "copy memory": f"checked(libc.process_vm_readv({pid}, 0, 0, 0, 0, 0))",
        "limit": f"resource.prlimit({pid}, resource.RLIMIT_NOFILE, (1, 1))",
        "offer to the OOM killer": f"open('/proc/{pid}/oom_score_adj', 'w')",
    }
    return {f"{name} of {pid}": code for name, code in (files | calls).items()}


def test_cannot_get_at_its_supervisor_its_parent_or_the_relay(supply, box, succeeding):
    *ours, _ = processes_of(supply.parent, box)
    assert len(ours) == (3 if container_of(box) else 2)
    assert not succeeding({name: code for each in ours for name, code in attempts_on(seen_inside(each)).items()})


def test_cannot_get_at_a_sandbox_that_works_beside_it_or_use_its_memory(supply, box, succeeding_in):
    program = processes_of(supply.parent, box)[-1]
    with supply.take() as other:
        if container_of(box):  # a number names nothing in another container
            others = processes_of(supply.parent, other)[-1]
            for kind in ("pid", "mnt", "ipc", "net"):
                assert len({Path(f"/proc/{each.pid}/ns/{kind}").readlink() for each in (program, others)}) == 2
            assert len({Path(f"/proc/{each.pid}/cgroup").read_text() for each in (program, others)}) == 2
        else:
            assert not succeeding_in(other, attempts_on(program.pid))


def test_leaves_nothing_for_the_next_sandbox(supply, box, succeeding, succeeding_in):
    *_, parent, supervisor, program = processes_of(supply.parent, box)
    attempts = {folder: f"open('{folder}/' + name, 'x')" for folder in ("/tmp", "/dev/shm", "/dev/mqueue", ".")}
    attempts |= {
        "memfd": "checked(libc.memfd_create(name.encode(), 0))",
        "shared memory": "checked(libc.shmget(0, 4096, 0o1600))",
        "lock": "import fcntl; fcntl.flock(open(os.__file__), fcntl.LOCK_SH)",
        "own memory": "torch.left_behind = True",
    }
    assert succeeding(attempts, name=f"canary-{uuid.uuid4()}") == {"own memory"}
    box.close()
    with suppress(psutil.NoSuchProcess):
        assert program.status() == psutil.STATUS_ZOMBIE
    assert not psutil.wait_procs([supervisor], timeout=20)[1]
    with supply.take() as following:
        assert processes_of(supply.parent, following)[-3] == parent
        assert not succeeding_in(following, {"found": "from torch import left_behind"})


def test_no_request_is_in_the_memory_that_the_next_sandbox_is_forked_with(supply, box):
    secret = uuid.uuid4().hex

    def holds_secret(process):
        writable = re.findall(r"^(\w+)-(\w+) rw", Path(f"/proc/{process.pid}/maps").read_text(), re.MULTILINE)
        with open(f"/proc/{process.pid}/mem", "rb", buffering=0) as memory:
            for start, end in ((int(start, 16), int(end, 16)) for start, end in writable):
                memory.seek(start)
                if secret.encode() in memory.read(end - start):
                    return True
        return False

    *_, parent, _, program = processes_of(supply.parent, box)
    try:
        assert not holds_secret(program)
    except PermissionError:
        pytest.skip("Only root may read a sandbox's memory.")
    box._link.send(memoryview(b"\xff\xff\x00\x00" + secret.encode()), 5)  # it keeps this while it waits for the rest
    eventually("the request to arrive", lambda: holds_secret(program), seconds=20)
    box.close()
    with supply.take() as following:
        *_, same_parent, _, program = processes_of(supply.parent, following)
        assert same_parent == parent
        assert not holds_secret(program)


def test_what_one_sandbox_left_unread_or_unsent_does_not_reach_the_next(supply, box, succeeding_in, seal_request):
    floods = "\nimport os\nwhile True: os.write(4, b'\\xff\\xff\\xff\\x00' * 999), os.write(2, b'left over')"
    with pytest.raises(WorkStopped):
        box.ask(seal_request(floods, tripwire=False), Sealed, 60)
    box.close()
    with supply.take() as unread:
        unread._link.send(memoryview(b"\xff\xff\xff\x00" + b"left over" * 1000), 5)
    with supply.take() as following:
        assert not succeeding_in(following, {})


def test_a_late_kill_does_not_reach_the_next_sandbox(supply, box, succeeding_in, seal_request):
    box.wait_until_ready()
    threading.Timer(0.3, box.interrupt).start()
    with pytest.raises(Cancelled):
        box.ask(seal_request(ENDLESS), Sealed, 60)
    box.close()
    with supply.take() as following:
        box.interrupt()
        assert not succeeding_in(following, {})


def test_a_parent_that_is_killed_from_outside_is_our_fault_and_is_replaced(supply, box, succeeding_in, seal_request):
    for process in (processes := processes_of(supply.parent, box)):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(processes, timeout=20)
    with pytest.raises(SandboxError, match="killed from outside"):
        box.ask(seal_request(ENDLESS), Sealed, 60)
    box.close()
    with supply.take() as following:
        assert not succeeding_in(following, {})


def test_nothing_is_left_running_or_on_disk_when_the_worker_dies(supply, box, seal_request):
    """This test ends the parent, so it is the last to use it."""
    *_, program = processes = processes_of(supply.parent, box)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(box.ask, seal_request(ENDLESS), Sealed, 60)
        eventually("it to run", lambda: program.cpu_times().user > 0.2, seconds=20)
        drop_streams(supply.parent, box)
    assert not psutil.wait_procs(processes, timeout=60)[1]
    if container := container_of(box):
        with suppress(NotFound):
            container._api.wait(container._container, timeout=20, condition="removed")
        assert not container._api.containers(all=True, filters={"id": container._container})
    elif supply.kind == "open":
        assert not supply.parent._folder.root.exists()
