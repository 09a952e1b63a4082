"""A sandbox's first process. It runs no untrusted code, so it can be trusted to measure, to kill and to report."""

import ctypes
import os
import random
import select
import signal
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from sandbox.reports import Report, escape

PR_SET_PDEATHSIG = 1
LONGEST_REPORT_SECONDS = 0.5


def supervise(program: Callable[[], None]) -> NoReturn:
    """Run `program` in a child, relay its output, report its use of time, and kill it when the host hangs up."""
    output, childs_output = os.pipe()
    child = os.fork()
    if child == 0:
        os.dup2(childs_output, 2)
        os.close(output)
        os.close(childs_output)
        _run(program)
    try:
        os.close(childs_output)
        threading.Thread(target=_kill_on_hang_up, args=(child,), daemon=True).start()
        threading.Thread(target=_report_usage, args=(child,), daemon=True).start()
        while printed := os.read(output, 1 << 16):
            _write_log(escape(printed))
        # The child is left unreaped, so that its number cannot pass to another process before we exit.
        ended = os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
        assert ended is not None
        status = ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status
        _write_log(Report(_inspect(child)[1], 0.0, status).encode())
    finally:
        with _reaping:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            os._exit(0)


_reaping, _writing = threading.Lock(), threading.Lock()


def _run(program: Callable[[], None]) -> NoReturn:
    try:
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        program()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _kill_on_hang_up(child: int) -> None:
    watch = select.poll()
    watch.register(0, select.POLLRDHUP)
    watch.poll()
    with _reaping:
        os.kill(child, signal.SIGKILL)


def _report_usage(child: int) -> None:
    """Look at the child at random moments, so that it cannot arrange to be awake for each of them."""
    cpu_before = 0.0
    with suppress(OSError):  # the host or the child has gone
        while True:
            time.sleep(interval := random.SystemRandom().uniform(0, LONGEST_REPORT_SECONDS))
            asleep, cpu = _inspect(child)
            _write_log(Report(cpu, max(0.0, interval - (cpu - cpu_before)) if asleep else 0.0).encode())
            cpu_before = cpu


def _inspect(child: int) -> tuple[bool, float]:
    """Whether the child is sleeping by its own choice, and its CPU seconds, both as the kernel has them."""
    fields = Path(f"/proc/{child}/stat").read_bytes().rpartition(b")")[2].split()
    state, user_ticks, system_ticks = fields[0], int(fields[11]), int(fields[12])
    return state == b"S", (user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK")


def _write_log(data: bytes) -> None:
    with _writing:
        while data:
            data = data[os.write(2, data) :]
