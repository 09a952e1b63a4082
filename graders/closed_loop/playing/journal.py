"""A file to which each finished episode is appended, so that a stopped run resumes without playing it again."""

import os
import zlib
from pathlib import Path
from struct import Struct
from typing import Any

import msgspec
import numpy as np

from graders.closed_loop.playing.episode import Episode
from resolvent.errors import UsageError

HEADER = b"daedalus episodes 1\n"
FRAME = Struct("<QI")  # a record's length and CRC


class Journal:
    """Episodes by their arm's key and their seed. Raises `UsageError` if `path` is another file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.earlier: dict[tuple[str, int], Episode] = {}
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("a+b", buffering=0)
        try:
            self._read()
        except BaseException:
            self._file.close()
            raise
        self.count = len(self.earlier)

    def add(self, key: str, episodes: list[Episode]) -> None:
        record = msgspec.msgpack.encode((key, episodes), enc_hook=_encode_array)
        self._file.write(FRAME.pack(len(record), zlib.crc32(record)) + record)
        self.count += len(episodes)

    def close(self) -> None:
        self._file.close()

    def _read(self) -> None:
        size = os.fstat(self._file.fileno()).st_size
        if not size:
            self._file.write(HEADER)
            return
        with self.path.open("rb") as file:
            if file.read(len(HEADER)) != HEADER:
                raise UsageError(f"{str(self.path)!r} is not a file of played episodes, so no run can resume from it.")
            whole = file.tell()
            while size - whole > FRAME.size:
                length, crc = FRAME.unpack(file.read(FRAME.size))
                if not 0 < length <= size - file.tell() or zlib.crc32(record := file.read(length)) != crc:
                    break
                key, episodes = msgspec.msgpack.decode(record, type=tuple[str, list[Episode]], dec_hook=_decode_array)
                self.earlier |= {(key, episode.seed): episode for episode in episodes}
                whole = file.tell()
        if whole < size:  # the run was killed while it wrote its last record
            self._file.truncate(whole)


def _encode_array(array: np.ndarray) -> tuple[str, tuple[int, ...], bytes]:
    return array.dtype.str, array.shape, array.tobytes()


def _decode_array(kind: type, encoded: Any) -> np.ndarray:
    dtype, shape, content = encoded
    return np.frombuffer(content, dtype).reshape(shape)
