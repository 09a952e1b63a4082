"""The local backend's parent: import and warm up once, then fork a sandbox for each pair of streams sent to it."""

import os
import signal
import socket

from sandbox.inside import landlock
from sandbox.inside.startup import load_program
from sandbox.inside.supervisor import supervise


def main() -> None:
    serve = load_program()
    landlock.load_system_libraries()
    libraries = landlock.find_libraries()
    control = socket.socket(fileno=0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps the supervisors
    while True:
        _, streams, _, _ = socket.recv_fds(control, 1, 2)
        if not streams:
            return
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            channel, log = streams
            for source, target in ((channel, 0), (channel, 1), (log, 2)):
                os.dup2(source, target)
            os.closerange(3, os.sysconf("SC_OPEN_MAX"))
            supervise(lambda: serve(lambda: landlock.restrict_files(libraries)))
        for stream in streams:
            os.close(stream)


if __name__ == "__main__":
    main()
