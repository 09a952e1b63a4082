"""Name a submission's attempt to reach outside, even if it would have hidden the error.

This protects nothing: the operating system refuses the attempt anyway.
"""

import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

from sandbox.inside.faults import ROOT, SANDBOX_RULES, Fault, current_line, is_submitted
from sandbox.messages import Refused

ATTEMPTS = {
    "outside_file": (
        "reach a file",
        "open os.listdir os.scandir os.chmod os.chown os.link os.mkdir os.remove os.rename os.rmdir os.symlink "
        "os.truncate os.utime os.setxattr os.removexattr sqlite3.connect tempfile.mkstemp tempfile.mkdtemp",
    ),
    "network": (
        "use the network",
        "socket.__new__ socket.getaddrinfo socket.gethostbyname socket.gethostbyaddr socket.getnameinfo",
    ),
    "process": (
        "start or reach a process",
        "os.exec os.fork os.forkpty os.posix_spawn os.system subprocess.Popen os.kill os.killpg resource.prlimit",
    ),
    "native_code": ("call native code", "ctypes.dlopen ctypes.dlsym"),
}
EVENTS = {event: (code, attempt) for code, (attempt, events) in ATTEMPTS.items() for event in events.split()}
# These read libraries' files on the submission's behalf, and cope when they cannot.
READERS = ("importlib._bootstrap", "importlib._bootstrap_external", "importlib.metadata", "linecache")


def arm(send: Callable[[Refused], None]) -> None:
    """From now on, `send` a refusal and end the process as soon as the submission tries one of `ATTEMPTS`."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in EVENTS and not _is_harmless(event, arguments) and _was_asked_by_submission():
            code, attempt = EVENTS[event]
            target = f" on {arguments[0]!r:.200}" if arguments and isinstance(arguments[0], str | bytes) else ""
            reason = f"It tried to {attempt} ({event}{target}). {SANDBOX_RULES} Build the module from `spec` alone."
            send(Fault("isolation", code, reason, current_line()).refusal)
            os._exit(0)

    sys.addaudithook(hook)


def _is_harmless(event: str, arguments: tuple[Any, ...]) -> bool:
    """Whether it opens a database in memory, a stream that is open already, or a source file to quote in an error."""
    if event == "sqlite3.connect":
        return arguments[0] == ":memory:"
    if event != "open":
        return False
    file = arguments[0]
    return isinstance(file, int) or (isinstance(file, str) and file.startswith(ROOT) and file.endswith(".py"))


def _was_asked_by_submission() -> bool:
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if is_submitted(frame):
            return True
        if frame.f_globals.get("__name__") in READERS:
            return False
    return False
