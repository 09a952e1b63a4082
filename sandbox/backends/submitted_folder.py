"""Put an open submission's files in a folder, since libraries load weights and models by path."""

import os
import shutil
import tempfile
from pathlib import Path

from resolvent.errors import SandboxError
from sandbox.parent import Files

# Linux updates an access time only if it is old, so a sandbox could otherwise leave the next one a bit in each file.
# It is a constant, in the year 2100, so that every container's copy of a file looks the same.
ACCESS_TIME = 4_102_444_800


class SubmittedFolder:
    """A private temporary folder, `root`, that holds one submission's files at a time."""

    def __init__(self) -> None:
        self.root = Path(tempfile.mkdtemp(prefix="daedalus-open-")).resolve()
        self._files: Files | None = None
        self._folder: Path | None = None

    def holding(self, files: Files) -> Path:
        """Return a folder with `files` in it, in place of the last submission's. Raises `SandboxError`."""
        if files is not self._files or self._folder is None or not self._folder.exists():
            self._files = None
            shutil.rmtree(self._folder or self.root, ignore_errors=True)
            try:
                self.root.mkdir(0o700, exist_ok=True)  # a cleaner of temporary files may have removed it
                self._folder = Path(tempfile.mkdtemp(dir=self.root))
                _write(files, self._folder)
            except OSError as error:
                raise SandboxError(f"The submission's files could not be written in {self.root} ({error}).") from error
            self._files = files
        return self._folder

    def close(self) -> None:
        shutil.rmtree(self.root, ignore_errors=True)


def _write(files: Files, folder: Path) -> None:
    for name, content in files.items():
        if not (path := (folder / name).resolve()).is_relative_to(folder):
            raise SandboxError(f"The path {name!r} leads outside the submission's folder.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    for path in [folder, *folder.rglob("*")]:
        os.utime(path, (ACCESS_TIME, path.stat().st_mtime))
