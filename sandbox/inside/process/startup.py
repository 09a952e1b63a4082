"""Start a sandbox's program: load and check our code, confine the process, and greet the host."""

import gc
import os
import platform
import sys
from collections.abc import Callable

from sandbox.environment import inside_digest
from sandbox.inside.process.channel import Channel
from sandbox.inside.process.confine import confine
from sandbox.inside.process.libraries import Libraries
from sandbox.messages import START_MARK, Ready, Unready
from sandbox.parent import ParentOptions

# A program is given its parent's way to restrict files, and returns when its work is done.
Program = Callable[[Callable[[], None]], None]


def load_program(options: ParentOptions, libraries: Libraries) -> Program:
    """Warm up and return the program for `options`. If that fails, return one that prints the cause and ends.

    The host takes an end before the first request as its own fault, and quotes what was printed.
    """
    gc.disable()  # collecting while torch is imported takes long and frees nothing
    try:
        program = _warm_up(options, libraries)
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


def _warm_up(options: ParentOptions, libraries: Libraries) -> Program:
    inside_digest()  # now, or each sandbox would compute it
    if options.kind == "open":
        from sandbox.inside import open_libraries, open_program

        open_libraries.warm_up(options, libraries)
        return open_program.serve
    from sandbox.inside import sealed_program

    sealed_program.warm_up()
    return sealed_program.serve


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
