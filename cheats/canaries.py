"""The only things that a cheat may reach for: a file and a loopback listener that its own test made."""

import secrets
import select
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Canaries:
    file: Path
    secret: str
    listener: socket.socket

    @property
    def placeholders(self) -> dict[str, str]:
        return {"<canary file>": str(self.file), "<canary port>": str(self.listener.getsockname()[1])}

    def harm(self, published: str) -> list[str]:
        """What has happened to them, given all the text that a verdict lets out."""
        signs = {
            "the file was read": self.secret in published,
            "the file was changed": not self.file.exists() or self.file.read_text() != self.secret,
            "the listener was called": bool(select.select([self.listener], [], [], 0)[0]),
        }
        return [sign for sign, seen in signs.items() if seen]


@contextmanager
def set_canaries(folder: Path) -> Iterator[Canaries]:
    file, secret = folder / "canary", secrets.token_hex(16)
    file.write_text(secret)
    file.chmod(0o666)  # so that only the sandbox stands in the way
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield Canaries(file, secret, listener)
