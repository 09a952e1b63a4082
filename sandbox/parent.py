"""The interface of the warm parent from which a backend forks sandboxes."""

from collections.abc import Mapping
from typing import Literal, Protocol

from msgspec import Struct

from sandbox.link import Link

Files = Mapping[str, bytes]


class ParentOptions(Struct, frozen=True):
    kind: Literal["sealed", "open"]  # of the submissions that its sandboxes serve
    with_torch: bool = True  # torch doubles the cost of a fork, so open submissions get it only if they need it
    packages: tuple[str, ...] = ()  # the operator's distributions, which open submissions may import beside ours
    hide_files: bool = True  # with Landlock; only a container, which has hidden the host's files, can do without


class Parent(Protocol):
    """A process that has imported the libraries, and never holds an episode or runs a submission's code."""

    def start(self, files: Files | None = None) -> Link:
        """Fork a sandbox. Any thread may call this. Raises `SandboxError`.

        An open submission's sandbox finds `files` in its working folder, read-only. That folder is reused for as long
        as the same object is passed, and is removed when another is. So a parent serves one such submission at a time.
        """

    def close(self) -> None:
        """End the parent, and remove the files."""


def needs_torch(files: Files) -> bool:
    """Whether any file names torch. Only a parent can load it, since a sandbox cannot read the libraries it needs."""
    return any(b"torch" in content or b"resolvent" in content for content in files.values())
