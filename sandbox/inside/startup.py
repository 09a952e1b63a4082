"""Load and check our code in a new sandbox, or else say why it cannot run on this Python and torch."""

import gc
import platform
import sys
from collections.abc import Callable

Program = Callable[[Callable[[], None]], None]


def load_program() -> Program:
    """Return `programs.serve`, warmed up. If that fails, return a program that prints the cause and ends.

    The host takes an end before the first request as its own fault, and quotes what was printed.
    """
    gc.disable()  # collecting while torch is imported takes long and frees nothing
    try:
        from sandbox.inside import programs

        programs.warm_up()
    except BaseException as error:
        torch_version = getattr(sys.modules.get("torch"), "__version__", "(not loaded)")
        cause = (
            f"daedalus failed its own check on Python {platform.python_version()} and torch {torch_version}, with "
            f"{type(error).__name__}: {error!s:.500}\nInstall versions that daedalus supports, or use --sandbox docker."
        )
        return lambda restrict_files: print(cause, file=sys.stderr)
    gc.freeze()  # or each fork's first collection would copy every page
    gc.enable()
    return programs.serve
