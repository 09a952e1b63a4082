"""The frames that carry one sandbox after another over a container's single pair of streams."""

import struct
from enum import IntEnum, auto

HEADER = struct.Struct("<BI")  # the kind, and the length of what follows


class Kind(IntEnum):
    # From the host.
    FILES = auto()  # the submission's files, for each sandbox from now on
    START = auto()
    REQUEST = auto()
    HANG_UP = auto()
    # From the container.
    REPLY = auto()
    LOG = auto()
    ENDED = auto()  # the sandbox's processes are gone, and all its output has been sent
