"""The parent of sandboxes, in either backend: warm up once, then fork a sandbox for each pair of streams sent to it."""

import os
import shutil
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

import msgspec

from sandbox.inside.process import landlock
from sandbox.inside.process.confine import hide_from_other_processes
from sandbox.inside.process.libraries import find_libraries, load_system_libraries, restrict_imports
from sandbox.inside.process.shared_memory import find_shared_memory, replace_with_copy
from sandbox.inside.process.startup import load_program
from sandbox.inside.process.supervisor import supervise
from sandbox.parent import ParentOptions

LONGEST_MESSAGE = 4096


def main(options: ParentOptions, submitted_root: str | None = None) -> None:
    """Serve the host until it hangs up. It writes the files of open submissions below `submitted_root`."""
    hide_from_other_processes()
    load_system_libraries()
    libraries = find_libraries(options)
    # First, or a library would import the optional packages that happen to be installed on this machine.
    restrict_imports(libraries)
    serve = load_program(options, libraries)
    shared_memory = find_shared_memory()

    def run(folder: Path) -> None:
        for views in shared_memory:
            replace_with_copy(views)
        os.chdir(folder)
        serve(landlock.restrict_files if options.hide_files else lambda: None)

    @lru_cache(maxsize=1)  # the rules stand until another submission's folder is named
    def prepare(folder: Path) -> Callable[[], None]:
        if options.hide_files:
            landlock.prepare_rules(libraries, *[folder] if submitted_root else [])
        return partial(run, folder)

    _fork_on_request(prepare)
    if submitted_root:
        shutil.rmtree(submitted_root, ignore_errors=True)  # the host has died, and cannot


def _fork_on_request(prepare: Callable[[Path], Callable[[], None]]) -> None:
    """For each working folder that standard input names, run what `prepare` returns in a new, supervised process."""
    control = socket.socket(fileno=0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps the supervisors
    while True:
        message, streams, _, _ = socket.recv_fds(control, LONGEST_MESSAGE, 2)
        if not streams:
            return
        program = prepare(Path(os.fsdecode(message)))
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            channel, log = streams
            for source, target in ((channel, 0), (channel, 1), (log, 2)):
                os.dup2(source, target)
            _close_all_but(0, 1, 2, landlock.RULESET)
            supervise(program)
        for stream in streams:
            os.close(stream)


def _close_all_but(*kept: int) -> None:
    """Where Python lacks the system call, `os.closerange` tries every number, and Docker may allow a billion."""
    for number in set(map(int, os.listdir("/proc/self/fd"))).difference(kept):
        with suppress(OSError):  # the listing's own descriptor is closed already
            os.close(number)


if __name__ == "__main__":
    main(msgspec.json.decode(sys.argv[1], type=ParentOptions), *sys.argv[2:])
