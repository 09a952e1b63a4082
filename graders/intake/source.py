"""A submission, reduced to what is graded: its manifest and its Python source."""

import hashlib
import json
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, Self

from graders.intake.archive import MAX_OPEN_FILES, pack_files, read_files, unpack
from graders.intake.manifest import Manifest, read_manifest
from resolvent.errors import Rejection, UsageError

MAX_DEPTH, MAX_NAME_BYTES = 32, 255


@dataclass(frozen=True)
class RankerSource:
    """`sources` holds the Python files, or all of an open submission's, by their paths from the manifest's folder."""

    manifest: Manifest
    sources: dict[str, bytes]

    @property
    def entry(self) -> str:
        return str(PurePosixPath(self.manifest.entry.replace("\\", "/")))

    @cached_property
    def digest(self) -> str:
        """The identity of the submission, which is the same for the same content however it was packed."""
        files = sorted(self.sources.items())
        if self.manifest.is_open:  # its files may be large
            files = [(name, hashlib.sha256(content).digest()) for name, content in files]
        content = repr((self.manifest.identity, files))
        return "sha256:" + hashlib.sha256(content.encode()).hexdigest()

    def archive(self) -> bytes:
        """Return a tar.gz archive of this submission."""
        return pack_files({"manifest.json": self.manifest.identity.encode(), **self.sources})

    def with_manifest(self, params: Mapping[str, Any] | None = None, **keys: Any) -> Self:
        """Return a copy with `params` added to the manifest's, and other `keys` replaced. Raises `UsageError`."""
        fields = self.manifest.model_dump() | {"params": {**self.manifest.params, **(params or {})}} | keys
        try:
            return replace(self, manifest=read_manifest(json.dumps(fields, default=_plain_number).encode()))
        except (Rejection, TypeError) as error:
            raise UsageError(str(error).replace("manifest.json", "The manifest")) from None


def _plain_number(value: Any) -> Any:
    """Sweeps often draw their values from NumPy."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"`params` may hold only JSON values, and {value!r:.60} is a {type(value).__name__}.")
    return value.tolist()


def load_source(path: Path) -> RankerSource:
    """Read the submission in a folder or an archive file. Raises `Rejection`."""
    return _from_files(read_files(path))


def read_source(archive: bytes) -> RankerSource:
    """Read the submission in an archive's bytes. Raises `Rejection`."""
    return _from_files(unpack(archive))


def _from_files(files: dict[str, bytes]) -> RankerSource:
    root, *other_roots = _manifest_folders(files)
    if not all(folder.is_relative_to(root) for folder in other_roots):
        raise _many_manifests([root, *other_roots])
    files = _below(root, files)
    manifest = read_manifest(files.pop("manifest.json"))
    if other_roots and not manifest.is_open:  # in an open submission, they may belong to the packages that it carries
        raise _many_manifests([root, *other_roots])
    sources = _open_files(files) if manifest.is_open else _python_files(files)
    if odd := [name for name in sources if not name.isprintable()]:
        raise Rejection("intake", "bad_archive", f"The file name {odd[0]!r} is not plain UTF-8 text. Rename it.")
    source = RankerSource(manifest, sources)
    if source.entry not in sources or not source.entry.endswith(".py"):
        raise Rejection(
            "intake",
            "no_entry",
            f"There is no Python file {manifest.entry!r} beside manifest.json (found: {list(sources)[:8]}). "
            'Add it, or name yours with the manifest key "entry".',
        )
    return source


def _python_files(files: dict[str, bytes]) -> dict[str, bytes]:
    sources = {name: content for name, content in files.items() if name.endswith(".py")}
    if data := [name for name in files if name not in sources]:
        raise Rejection(
            "intake",
            "data_file",
            f"A sealed submission may hold no data or weights, and {data[0]!r} is not Python source. Remove it, since "
            'the grader supplies the data and trains the weights. To carry weights, submit it with "kind": "open".',
        )
    return sources


def _open_files(files: dict[str, bytes]) -> dict[str, bytes]:
    """Return the files below the manifest, having checked that they can be written into one folder."""
    kept = {name: content for name, content in files.items() if not name.startswith("../")}
    folders: set[str] = set()
    for path in kept:
        parts = path.split("/")
        if len(parts) > MAX_DEPTH or any(len(part.encode(errors="replace")) > MAX_NAME_BYTES for part in parts):
            limits = f"{MAX_DEPTH} parts, each of {MAX_NAME_BYTES} bytes"
            raise Rejection("intake", "bad_archive", f"The path {path!r:.100} is over the limit of {limits}.")
        folders.update("/".join(parts[:depth]) for depth in range(len(parts)))
    if len(folders) > MAX_OPEN_FILES:
        raise Rejection("intake", "too_large", f"The submission is over the limit of {MAX_OPEN_FILES:,} folders.")
    if both := kept.keys() & folders:
        raise Rejection("intake", "bad_archive", f"{min(both)!r} is both a file and a folder. Make the archive afresh.")
    return kept


def _manifest_folders(files: dict[str, bytes]) -> list[PurePosixPath]:
    """Return each folder that has a manifest, the outermost first."""
    roots = [PurePosixPath(path).parent for path in files if posixpath.basename(path) == "manifest.json"]
    if not roots:
        raise Rejection(
            "intake",
            "no_manifest",
            f'There is no manifest.json (found: {list(files)[:8]}). Add one, such as {{"name": "my-ranker"}}.',
        )
    return sorted(roots, key=lambda root: len(root.parts))


def _many_manifests(roots: list[PurePosixPath]) -> Rejection:
    folders = [str(root) for root in roots[:8]]
    return Rejection("intake", "many_manifests", f"Each of {folders} has a manifest.json. Send one at a time.")


def _below(root: PurePosixPath, files: dict[str, bytes]) -> dict[str, bytes]:
    """Make paths relative to the manifest's folder. Source outside that folder is left out."""
    prefix, below = "".join(f"{part}/" for part in root.parts), {}
    for name, content in files.items():
        if name.startswith(prefix):
            below[name.removeprefix(prefix)] = content
        elif not name.endswith(".py"):
            below[f"../{name}"] = content
    return below
