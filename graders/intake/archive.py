"""Read a folder, tar, tar.gz or zip into memory, under limits."""

import gzip
import io
import json
import os
import posixpath
import re
import stat
import tarfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path

from graders.intake.manifest import MAX_MANIFEST_BYTES
from resolvent.errors import Rejection

MAX_ARCHIVE_BYTES = 64 << 20
MAX_UNPACKED_BYTES = 128 << 20  # ignored files included, such as a .git folder
MAX_MEMBERS = 10_000
MAX_KEPT_BYTES = 4 << 20
MAX_KEPT_FILES = 256
MAX_OPEN_BYTES = 50 << 20  # an open submission may also carry weights and whole packages
MAX_OPEN_FILES = 4096
LARGE_FILE_BYTES = 4 << 20  # a larger file holds weights, which take long to compress and hardly shrink
MAX_PATH_LENGTH = 1024
MAX_ZIP_INDEX_BYTES = 4 << 20
MAX_TAR_CPU_SECONDS = 3  # the most members that are allowed take under one

# Hidden files, and what tools leave behind, are dropped unread, so they cannot carry anything into a sandbox.
LITTER = re.compile(
    r"(?:\A|/)(?:\.|(?:__macosx|__pycache__|venv|thumbs\.db|desktop\.ini|icon\r|cvs|#[^/]*#)(?:/|\Z))"
    r"|(?:~|\.(?:egg-info|pyc|bak|orig|swp|tmp)|:zone\.identifier)(?:/|\Z)",
    re.IGNORECASE,
)
# Documents may lie beside the source. They are dropped unread too, and do not count against its size.
DOCUMENT = re.compile(
    r".*\.(md|rst|pdf|png|jpe?g|svg|ipynb|sh|toml|cfg|ini|lock|pyi|typed|cff|iml|code-workspace)"
    r"|(readme|licen[cs]e|copying|notice|notes|authors|changelog|requirements|makefile|dockerfile)[^.]*(\.txt)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class _Member:
    name: str
    size: int
    is_regular: bool
    read: Callable[[], bytes]


def unpack(archive: bytes) -> dict[str, bytes]:
    """Return an archive's files by path, without litter or a sealed submission's documents. Raises `Rejection`."""
    if len(archive) > MAX_ARCHIVE_BYTES:
        raise _too_large(f"The archive is over the limit of {MAX_ARCHIVE_BYTES >> 20} MiB.")
    try:
        return _collect(_zip_members(archive) if archive.startswith((b"PK\3\4", b"PK\5\6")) else _tar_members(archive))
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, OSError, EOFError, ValueError, RuntimeError) as error:
        raise _unreadable(f"This is not a readable tar, tar.gz or zip archive ({error!s:.100}).") from None
    except (OverflowError, IndexError):
        raise _unreadable("The archive's headers are damaged.") from None


def read_files(path: Path) -> dict[str, bytes]:
    """Do as `unpack` does, for the folder or the archive file at `path`. Raises `Rejection` or `OSError`."""
    return _collect(_folder_members(path)) if path.is_dir() else unpack(pack(path))


def pack(path: Path) -> bytes:
    """Return the archive at `path`, or a new archive of the folder there. Raises `Rejection` or `OSError`."""
    if not path.is_dir():
        with path.open("rb") as file:
            return file.read(MAX_ARCHIVE_BYTES + 1)
    return pack_files(read_files(path))


def pack_files(files: dict[str, bytes]) -> bytes:
    """Return a tar.gz archive of `files`, which are by their paths."""
    buffer = io.BytesIO()
    level = 0 if any(len(content) > LARGE_FILE_BYTES for content in files.values()) else 1
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=level) as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def _collect(members: Iterator[_Member]) -> dict[str, bytes]:
    first = list(islice(members, MAX_MEMBERS + 1))  # a folder may have any number
    is_open = _says_open(first)
    most_bytes, most_files = (MAX_OPEN_BYTES, MAX_OPEN_FILES) if is_open else (MAX_KEPT_BYTES, MAX_KEPT_FILES)
    files: dict[str, bytes] = {}
    kept_bytes = 0
    for member in chain(first, members):
        name = member.name.replace("\\", "/")
        if len(name) > MAX_PATH_LENGTH or name.startswith("/") or "/../" in f"/{name}/":
            raise _unreadable(f"The path {member.name!r:.100} is too long, or leads outside the archive.")
        path = posixpath.normpath(name)
        if LITTER.search(path):
            continue
        if not member.is_regular:
            raise _unreadable(f"{member.name!r} is a link or a special file. Put a plain copy in its place.")
        if not is_open and DOCUMENT.fullmatch(posixpath.basename(path)):
            continue
        if path in files:
            raise _unreadable(f"The archive holds {member.name!r} twice. Make it afresh.")
        kept_bytes += member.size
        if kept_bytes > most_bytes or len(files) == most_files:
            raise _too_large(
                f"With {member.name!r} the submission is over the limit of {most_bytes >> 20} MiB "
                f"or {most_files:,} files."
            )
        files[path] = member.read()
    return files


def _says_open(members: Iterable[_Member]) -> bool:
    """Whether the outermost manifest has the kind "open". Its faults are found later, when it is read in full."""
    paths = ((posixpath.normpath(member.name.replace("\\", "/")), member) for member in members)
    manifests = {
        path: member
        for path, member in paths
        if posixpath.basename(path) == "manifest.json" and not LITTER.search(path)
    }
    outermost = manifests.get(min(manifests, key=lambda path: path.count("/"), default=""))
    if outermost is None or not outermost.is_regular or outermost.size > MAX_MANIFEST_BYTES:
        return False
    try:
        return json.loads(outermost.read())["kind"] == "open"
    except (ValueError, RecursionError, LookupError, TypeError):
        return False


def _folder_members(root: Path) -> Iterator[_Member]:
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = sorted(name for name in subfolders if not LITTER.search(name))
        links = [name for name in subfolders if Path(folder, name).is_symlink()]
        inner = Path(folder).relative_to(root).as_posix()
        for name in sorted(names + links):
            status = (path := Path(folder, name)).lstat()
            own_name = name if inner == "." else f"{inner}/{name}"
            yield _Member(own_name, status.st_size, stat.S_ISREG(status.st_mode), path.read_bytes)


def _tar_members(archive: bytes) -> Iterator[_Member]:
    if archive.startswith(b"\x1f\x8b"):
        archive = gzip.GzipFile(fileobj=io.BytesIO(archive)).read(MAX_UNPACKED_BYTES + 1)
        if len(archive) > MAX_UNPACKED_BYTES:
            raise _too_large(f"The archive unpacks to over the limit of {MAX_UNPACKED_BYTES >> 20} MiB.")
    with tarfile.open(fileobj=_TarBytes(archive), mode="r:", tarinfo=_CheckedHeader) as opened:
        for entry in islice(opened, MAX_MEMBERS):
            content = slice(entry.offset_data, entry.offset_data + entry.size)
            if entry.size < 0 or content.stop > len(archive):
                raise tarfile.ReadError("it is cut short")
            if not entry.isdir():
                is_regular = entry.isreg() and not entry.issparse()
                yield _Member(entry.name, entry.size, is_regular, memoryview(archive)[content].tobytes)
        if opened.next() is not None:
            raise _too_many_members()
        if archive[opened.offset : opened.offset + tarfile.BLOCKSIZE] != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it is cut short or damaged")  # tarfile takes a bad header for the end


class _CheckedHeader(tarfile.TarInfo):
    """Some versions of tarfile loop on a negative size, and take quadratic time over a long extended header."""

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        if self.size < 0 or (not self.isreg() and self.size > 4 * MAX_PATH_LENGTH) or len(archive.pax_headers) > 32:
            raise tarfile.ReadError("a header has an impossible size")
        return super()._proc_member(archive)  # type: ignore[misc]


class _TarBytes(io.BytesIO):
    """Limits the CPU time of parsing. Chained and sparse headers cost time without counting as members."""

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._deadline = time.thread_time() + MAX_TAR_CPU_SECONDS

    def read(self, size: int | None = -1, /) -> bytes:
        if time.thread_time() > self._deadline:
            raise _too_large(f"The archive's headers take over the limit of {MAX_TAR_CPU_SECONDS} s to read.")
        return super().read(size)


class _ZipBytes(io.BytesIO):
    """Limits the size of the index, which zipfile reads in one call and parses before we can count its members."""

    is_indexed = False

    def read(self, size: int | None = -1, /) -> bytes:
        if not self.is_indexed and (size or 0) > MAX_ZIP_INDEX_BYTES:
            raise _too_large(f"The archive's list of members is over the limit of {MAX_ZIP_INDEX_BYTES >> 20} MiB.")
        return super().read(size)


def _zip_members(archive: bytes) -> Iterator[_Member]:
    opened = zipfile.ZipFile(file := _ZipBytes(archive))  # left open, since members are read after the last is listed
    file.is_indexed = True
    if len(opened.infolist()) > MAX_MEMBERS:
        raise _too_many_members()
    for entry in opened.infolist():
        if not entry.filename.endswith(("/", "\\")):
            is_regular = stat.S_IFMT(entry.external_attr >> 16) in (0, stat.S_IFREG)
            yield _Member(entry.filename, entry.file_size, is_regular, partial(_read_zipped, opened, entry))


def _read_zipped(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    # Only for these two methods does zipfile bound what it decompresses at once.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or entry.flag_bits & 1:
        raise _unreadable(f"{entry.filename!r} is encrypted or unusually compressed. Make a plain zip or tar.gz.")
    with archive.open(entry) as file:
        return file.read(entry.file_size + 1)


def _unreadable(reason: str) -> Rejection:
    return Rejection("intake", "bad_archive", reason)


def _too_large(reason: str) -> Rejection:
    advice = (
        f"Send only the manifest and the source, or in an open submission up to {MAX_OPEN_BYTES >> 20} MiB of files."
    )
    return Rejection("intake", "too_large", f"{reason} {advice}")


def _too_many_members() -> Rejection:
    return _too_large(f"The archive is over the limit of {MAX_MEMBERS:,} members.")
