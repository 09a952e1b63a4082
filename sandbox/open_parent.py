"""The interface of the warm parent from which a backend forks the sandboxes of open submissions."""

from collections.abc import Mapping
from typing import Protocol

from msgspec import Struct

from sandbox.box import Link

Files = Mapping[str, bytes]


class ParentOptions(Struct, frozen=True):
    with_torch: bool  # torch doubles the cost of a fork, so it is imported only where it is needed
    packages: tuple[str, ...] = ()  # the operator's distributions, which may be imported beside ours
    hide_files: bool = True  # with Landlock; only a container, which has hidden the host's files, can do without


class OpenParent(Protocol):
    """A process that has imported the libraries, and never holds an episode or runs a submission's code."""

    def start(self, files: Files) -> Link:
        """Fork a sandbox whose working folder holds `files`, read-only. Raises `SandboxError`.

        The folder is reused for as long as the same object is passed, and is removed when another is. So a parent
        serves one submission at a time. Any thread may call this.
        """

    def close(self) -> None:
        """End the parent, and remove the files."""


def needs_torch(files: Files) -> bool:
    """Whether any file names torch. Only a parent can load it, since a sandbox cannot read the libraries it needs."""
    return any(b"torch" in content or b"resolvent" in content for content in files.values())
