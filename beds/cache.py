"""Fixed costs, paid once and kept on disk under a digest of all that defines them."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock
from safetensors.numpy import load_file, save


@dataclass(frozen=True)
class Cache:
    folder: Path
    report: Callable[[str], None] = lambda activity: None  # told what is being made, for a progress display

    def file(self, label: str, key: object, make: Callable[[], bytes]) -> Path:
        """The file that holds `make()`. Of several workers, one makes it while the others wait."""
        path = self.folder / f"{label.replace(' ', '-')}-{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}"
        if not path.exists():
            self.report(f"preparing the {label}")
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{path}.lock"):
                if not path.exists():
                    write_whole(path, make())
        return path

    def arrays(self, label: str, key: object, make: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
        def encode() -> bytes:
            return save({name: np.ascontiguousarray(array) for name, array in make().items()})

        return load_file(self.file(label, key, encode))


def write_whole(path: Path, content: bytes) -> None:
    partial = Path(f"{path}.partial")
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
