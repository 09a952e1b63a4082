"""A sandbox's first process. It runs no untrusted code, so it can be trusted to kill and to report."""

import ctypes
import os
import select
import signal
import threading
import traceback
from collections.abc import Callable
from typing import NoReturn

from sandbox.messages import EXIT_MARK

PR_SET_PDEATHSIG = 1


def supervise(program: Callable[[], None]) -> NoReturn:
    """Run `program` in a child, kill it when the host hangs up or dies, and end the log with its exit status."""
    child = os.fork()
    if child == 0:
        _run(program)
    try:
        threading.Thread(target=_kill_on_hang_up, args=(child,), daemon=True).start()
        # The child is left unreaped, so that its number cannot pass to another process before we exit.
        ended = os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
        assert ended is not None
        status = ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status
        os.write(2, EXIT_MARK + b"%d" % status)
    finally:
        with _reaping:
            os.waitpid(child, 0)
            os._exit(0)


_reaping = threading.Lock()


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
