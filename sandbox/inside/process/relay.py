"""The first process of a container. It passes the host's frames to one sandbox after another.

Episodes pass through this process, so sandboxes are not forked from it, but from a parent that it starts.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from queue import SimpleQueue

import msgspec
import py_landlock

from sandbox.backends.local import LocalLink, LocalParent
from sandbox.backends.relay_frames import HEADER, Kind
from sandbox.inside.process.confine import hide_from_other_processes
from sandbox.link import send_all
from sandbox.parent import Files, ParentOptions

WAIT_SECONDS = 60.0

Inbox = SimpleQueue[bytes | None]


def main(options: ParentOptions) -> None:
    hide_from_other_processes()
    try:
        py_landlock.get_abi_version()
    except py_landlock.LandlockError:  # as under gVisor; the container has hidden the host's files anyway
        options = msgspec.structs.replace(options, hide_files=False)
    parent = LocalParent(options)
    files: Files | None = None
    for kind, data in _frames():
        if kind == Kind.FILES:
            files = msgspec.msgpack.decode(data, type=dict[str, bytes])
        elif kind == Kind.START:
            link, inbox = parent.start(files), Inbox()
            threading.Thread(target=_serve, args=(link, inbox), daemon=True).start()
        elif kind == Kind.REQUEST:
            inbox.put(data)  # this never waits, so a hang-up gets through even if the sandbox does not read
        elif kind == Kind.HANG_UP:
            with suppress(OSError):
                link.hang_up()


def _frames() -> Iterator[tuple[int, bytes]]:
    while len(header := sys.stdin.buffer.read(HEADER.size)) == HEADER.size:
        kind, length = HEADER.unpack(header)
        yield kind, sys.stdin.buffer.read(length)


def _serve(link: LocalLink, inbox: Inbox) -> None:
    feeder = threading.Thread(target=_feed, args=(link, inbox), daemon=True)
    feeder.start()
    while (received := link.receive(WAIT_SECONDS)) is not None:
        for kind, data in zip((Kind.REPLY, Kind.LOG), received, strict=True):
            if data:
                _send(kind, data)
    inbox.put(None)
    feeder.join()
    link.release()
    _send(Kind.ENDED, b"")


def _feed(link: LocalLink, inbox: Inbox) -> None:
    with suppress(OSError):  # the sandbox has gone
        for data in iter(inbox.get, None):
            send_all(link, data)


def _send(kind: Kind, data: bytes) -> None:
    # Not through sys.stdout, whose lock Python would wait for at exit if the host has stopped reading.
    with open(sys.stdout.fileno(), "wb", closefd=False) as stream:
        stream.write(HEADER.pack(kind, len(data)) + data)


if __name__ == "__main__":
    main(msgspec.json.decode(sys.argv[1], type=ParentOptions))
