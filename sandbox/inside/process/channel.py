"""The sandbox's end of the channel to the host."""

import os
from typing import Any

import msgspec

from sandbox.messages import LENGTH, Message, Request, frame


class Channel:
    def __init__(self) -> None:
        """Move the channel off the standard streams, so that all printing goes to the log."""
        self._requests, self._replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        nothing = os.open(os.devnull, os.O_RDONLY)
        os.dup2(nothing, 0)
        os.close(nothing)

    def receive(self, kinds: Any = Request) -> Any:
        """Return the next request, which is one of `kinds`, or None if the host has hung up."""
        if not (header := self._requests.read(LENGTH.size)):
            return None
        content = bytearray(LENGTH.unpack(header)[0])  # writable, so that tensors can use it in place
        self._requests.readinto(content)
        return msgspec.msgpack.decode(content, type=kinds)

    def send(self, message: Message) -> None:
        self._replies.write(frame(message))
        self._replies.flush()
