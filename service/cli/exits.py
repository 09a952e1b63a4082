"""How a command ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from resolvent.errors import DaedalusError


class ExitStatus(IntEnum):
    OK = 0
    REJECTED = 1
    WRONG_CALL = 2
    ERROR = 3
    INTERRUPTED = 130  # the shell's status for Ctrl-C


class CommandError(DaedalusError):
    """The command cannot do its job. The message gives the cause and the remedy."""

    def __init__(self, status: ExitStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


@contextmanager
def exiting(status: ExitStatus, *kinds: type[Exception]) -> Iterator[None]:
    """End the command with `status` on these kinds of exception, in place of the status that `main` gives them."""
    try:
        yield
    except kinds as error:
        raise CommandError(status, str(error)) from None
