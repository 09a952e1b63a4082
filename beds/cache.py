"""A folder of results that are slow to make, such as training sets and trained reference rankers.

A file's name is `LABEL-KEY.CHECKSUM`, so one rename publishes a file together with the means to check it.
"""

import glob
import hashlib
import os
import re
import tempfile
import time
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from filelock import FileLock
from safetensors.numpy import load_file, save

DAY = 24 * 3600
STALE_DAYS = 30
FILE_NAME = re.compile(r"(?P<label>.+)-[0-9a-f]{24}(?P<suffix>\.[0-9a-f]{8}|\.lock|\..*partial)?")


@dataclass(frozen=True)
class Cache:
    """The cache in `folder`, which only its owner can read. `report` is told what is being made."""

    folder: Path
    report: Callable[[str], None] = lambda activity: None

    def file(self, label: str, key: object, make: Callable[[], bytes]) -> Path:
        """Return the path of a file that holds `make()`. If it is missing or damaged, make it first.

        `label` names the content, and starts with its bed's family. `key` is all that the content depends on, and its
        `repr` must be the same in every process. Of several processes, one makes the file while the others wait.
        Raises `OSError` if it cannot be written, and whatever `make` raises.
        """
        stem = self.stem(label, key)
        if path := self._find(stem):
            return path
        self.report(f"preparing the {label}")
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(self.folder / f"{stem}.lock"):
            if not (path := self._find(stem)):
                content = make()
                write_whole(path := self.folder / f"{stem}.{zlib.crc32(content):08x}", content)
        return path

    def arrays(self, label: str, key: object, make: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
        """Return the named arrays that `make()` returns, from the cache if they are there. See `file`."""

        def encode() -> bytes:
            return save({name: np.ascontiguousarray(array) for name, array in make().items()})

        return load_file(self.file(label, key, encode))

    @staticmethod
    def stem(label: str, key: object) -> str:
        """Return the name, without its checksum, of the file for this label and key."""
        return f"{label.replace(' ', '-')}-{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}"

    def drop_bed(self, family: str, others: Collection[str] = ()) -> None:
        """Delete every file of the bed `family`. The beds `others` keep theirs, though their names may start alike."""
        longer = tuple(f"{other}-" for other in others if other.startswith(f"{family}-"))
        for path, name in self._files():
            if name["label"].startswith(f"{family}-") and not name["label"].startswith(longer):
                path.unlink(missing_ok=True)

    def drop_stale(self, days: float = STALE_DAYS) -> int:
        """Delete the files that were not used for `days`, and those that never can be. Return the bytes freed."""
        freed = 0
        for path, name in self._files():
            with suppress(FileNotFoundError):  # another worker was first
                status, suffix = path.stat(), name["suffix"] or ""
                unused_days = (time.time() - max(status.st_atime, status.st_mtime)) / DAY
                if not suffix or unused_days > (1 if suffix.endswith("partial") else days):
                    path.unlink()
                    freed += status.st_size
        return freed

    def _files(self) -> Iterator[tuple[Path, re.Match[str]]]:
        return ((path, name) for path in self.folder.glob("*") if (name := FILE_NAME.fullmatch(path.name)))

    def _find(self, stem: str) -> Path | None:
        for path in self.folder.glob(f"{glob.escape(stem)}.{'[0-9a-f]' * 8}"):
            with suppress(FileNotFoundError):
                status = path.stat()
                if path.suffix == _checksum(path, status.st_ino, status.st_size, status.st_mtime_ns):
                    with suppress(OSError):  # the cache may be read-only
                        os.utime(path, ns=(time.time_ns(), status.st_mtime_ns))  # many mounts record no reads
                    return path
                path.unlink()
        return None


def write_whole(path: Path, content: bytes) -> None:
    """Write a file that only its owner can read, either whole or not at all. Raises `OSError`, which names `path`."""
    handle, partial = tempfile.mkstemp(prefix=f"{path.name}.", suffix=".partial", dir=path.parent)
    try:
        with open(handle, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(handle)
        os.replace(partial, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        Path(partial).unlink(missing_ok=True)


@lru_cache(maxsize=256)
def _checksum(path: Path, *version: int) -> str:
    """`version` changes when the file does, so a process reads each file only once for this."""
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return f".{checksum:08x}"
