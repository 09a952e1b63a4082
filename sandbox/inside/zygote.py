"""The local backend's parent: import and warm up once, then fork a sandbox for each pair of streams sent to it."""

import os
import signal
import socket
from collections.abc import Callable
from functools import partial

from sandbox.inside import landlock
from sandbox.inside.startup import load_program
from sandbox.inside.supervisor import supervise

LONGEST_MESSAGE = 4096


def main() -> None:
    serve = load_program()
    landlock.load_system_libraries()
    libraries = landlock.find_libraries()

    def restrict() -> None:
        landlock.restrict_imports(libraries)
        landlock.restrict_files(libraries)

    fork_on_request(lambda message: serve(restrict))


def fork_on_request(run: Callable[[bytes], None]) -> None:
    """For each message on standard input, call `run` with it in a new, supervised process. Return when input ends."""
    control = socket.socket(fileno=0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps the supervisors
    while True:
        message, streams, _, _ = socket.recv_fds(control, LONGEST_MESSAGE, 2)
        if not streams:
            return
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            channel, log = streams
            for source, target in ((channel, 0), (channel, 1), (log, 2)):
                os.dup2(source, target)
            os.closerange(3, os.sysconf("SC_OPEN_MAX"))
            supervise(partial(run, message))
        for stream in streams:
            os.close(stream)


if __name__ == "__main__":
    main()
