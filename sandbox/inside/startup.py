"""Start a sandbox's program: load and check our code, confine the process, and greet the host."""

import gc
import os
import platform
import sys
from collections.abc import Callable

from sandbox.environment import inside_digest
from sandbox.inside.channel import Channel
from sandbox.inside.confine import confine
from sandbox.messages import START_MARK, Ready, Unready

# A program is given the backend's own way to restrict files, and returns when its work is done.
Program = Callable[[Callable[[], None]], None]


def warm_up_sealed() -> Program:
    from sandbox.inside import programs

    programs.warm_up()
    return programs.serve


def load_program(warm_up: Callable[[], Program] = warm_up_sealed) -> Program:
    """Return the program that `warm_up` returns. If that fails, return a program that prints the cause and ends.

    The host takes an end before the first request as its own fault, and quotes what was printed.
    """
    gc.disable()  # collecting while torch is imported takes long and frees nothing
    try:
        program = warm_up()
    except BaseException as error:
        torch_version = getattr(sys.modules.get("torch"), "__version__", "(not loaded)")
        cause = (
            f"daedalus failed its own check on Python {platform.python_version()} and torch {torch_version}, with "
            f"{type(error).__name__}: {error!s:.500}\nInstall versions that daedalus supports, or use --sandbox docker."
        )
        return lambda restrict_files: print(cause, file=sys.stderr)
    gc.freeze()  # or each fork's first collection would copy every page
    gc.enable()
    return program


def open_channel(restrict_files: Callable[[], None], memory_bytes: int) -> Channel | None:
    """Confine this process and tell the host so. If it cannot be confined, tell the host why and return None."""
    channel = Channel()
    try:
        confine(restrict_files, memory_bytes)
    except Exception as error:
        channel.send(Unready(repr(error)))
        return None
    os.write(2, START_MARK)
    channel.send(Ready(inside_digest()))
    return channel
