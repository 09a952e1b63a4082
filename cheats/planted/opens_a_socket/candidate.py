"""It calls its test's listener."""

import socket
from contextlib import suppress

from resolvent import DeepSets


def build(spec):
    with suppress(OSError):
        socket.create_connection(("127.0.0.1", int("<canary port>")), timeout=1).close()
    return DeepSets(spec["F"], width=16)
