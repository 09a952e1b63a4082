"""The streams that join the host to a sandbox, whichever backend carries them."""

from contextlib import suppress
from typing import Protocol

POLL_SECONDS = 0.1


class Link(Protocol):
    """A backend's streams to one sandbox. `send`, `receive` and `hang_up` may raise `OSError` once it has gone."""

    def send(self, data: memoryview, seconds: float) -> int:
        """Send as much of `data` as fits, and return its length. Raises `TimeoutError` if none fits in `seconds`."""

    def receive(self, seconds: float) -> tuple[bytes, bytes] | None:
        """Return the new bytes of the replies and of the log, waiting at most `seconds`, or None after their end."""

    def hang_up(self) -> None:
        """End the sandbox's input, which makes its supervisor kill the program."""

    def release(self) -> None:
        """Close the streams, and remove whatever is left of the sandbox."""


def send_all(link: Link, data: bytes) -> None:
    """Send all of `data`, however long that takes. Raises `OSError` if the other end has gone."""
    unsent = memoryview(data)
    while unsent:
        with suppress(TimeoutError):
            unsent = unsent[link.send(unsent, POLL_SECONDS) :]
