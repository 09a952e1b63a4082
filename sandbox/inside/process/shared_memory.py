"""Give each sandbox its own copy of any shared memory that a library mapped in the parent.

A fork keeps such memory shared, so one submission could write there for the next. An operator's package may map some
when it is imported, as a `multiprocessing.Lock` does.
"""

import ctypes
import mmap
import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

MAP_FIXED = 0x10
PROTECTIONS = {"r": mmap.PROT_READ, "w": mmap.PROT_WRITE, "x": mmap.PROT_EXEC}


@dataclass(frozen=True)
class View:
    """One place at which a piece of shared memory is mapped. A piece may have several."""

    address: int
    size: int
    offset: int
    protection: int


def find_shared_memory() -> list[list[View]]:
    """Return the views of each piece of shared memory that this process can write to."""
    pieces: dict[tuple[str, str], list[View]] = defaultdict(list)
    for line in Path("/proc/self/maps").read_text("latin-1").split("\n")[:-1]:
        span, rights, offset, device, inode, *_ = line.split()
        if rights.endswith("s"):
            start, end = (int(each, 16) for each in span.split("-"))
            protection = sum(PROTECTIONS.get(right, 0) for right in rights)
            pieces[device, inode].append(View(start, end - start, int(offset, 16), protection))
    return [views for views in pieces.values() if any(view.protection & mmap.PROT_WRITE for view in views)]


def replace_with_copy(views: list[View]) -> None:
    """Map a new copy of one piece at the same places. Its views still show one another's writes."""
    map_at = ctypes.CDLL(None, use_errno=True).mmap
    map_at.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
    map_at.restype = ctypes.c_void_p
    with open(os.memfd_create("copy"), "wb") as copy:
        copy.truncate(max(view.offset + view.size for view in views))
        for view in views:
            if view.protection & mmap.PROT_READ:
                copy.seek(view.offset)
                copy.write(ctypes.string_at(view.address, view.size))
        copy.flush()
        for view in views:
            flags = mmap.MAP_SHARED | MAP_FIXED
            if map_at(view.address, view.size, view.protection, flags, copy.fileno(), view.offset) != view.address:
                raise OSError(ctypes.get_errno(), "shared memory could not be replaced")
