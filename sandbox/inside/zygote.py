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
    landlock.prepare_rules(libraries)

    def restrict() -> None:
        landlock.restrict_imports(libraries)
        landlock.restrict_files()

    fork_on_request(lambda message: partial(serve, restrict))


def fork_on_request(prepare: Callable[[bytes], Callable[[], None]]) -> None:
    """For each message on standard input, run what `prepare` returns for it in a new, supervised process.

    Return when the input ends.
    """
    control = socket.socket(fileno=0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps the supervisors
    while True:
        message, streams, _, _ = socket.recv_fds(control, LONGEST_MESSAGE, 2)
        if not streams:
            return
        program = prepare(message)
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            channel, log = streams
            for source, target in ((channel, 0), (channel, 1), (log, 2)):
                os.dup2(source, target)
            os.closerange(3, landlock.RULESET)
            os.closerange(landlock.RULESET + 1, os.sysconf("SC_OPEN_MAX"))
            supervise(program)
        for stream in streams:
            os.close(stream)


if __name__ == "__main__":
    main()
