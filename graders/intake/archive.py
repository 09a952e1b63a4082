"""Read a folder, tar, tar.gz or zip into memory, under limits. Nothing is ever extracted."""

import gzip
import io
import os
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath

from resolvent.errors import Rejection

MAX_ARCHIVE_BYTES = 16 << 20
MAX_UNPACKED_BYTES = 64 << 20  # litter included, such as a .git folder
MAX_MEMBERS = 10_000
MAX_KEPT_BYTES = 4 << 20
MAX_KEPT_FILES = 256
MAX_PATH_LENGTH = 1024

# Hidden files and these are dropped unread, so they can neither harm nor carry anything into a sandbox.
LITTER = (
    *("__macosx", "__pycache__", "venv", "*.egg-info", "thumbs.db", "desktop.ini", "icon\r", "cvs"),
    *("*.pyc", "*~", "#*#", "*.bak", "*.orig", "*.swp", "*.tmp", "*:zone.identifier"),
)


@dataclass(frozen=True)
class _Member:
    name: str
    size: int
    is_regular: bool
    read: Callable[[], bytes]


def unpack(archive: bytes) -> dict[str, bytes]:
    """The files of an archive by their paths, less the litter."""
    if len(archive) > MAX_ARCHIVE_BYTES:
        raise _too_large(f"The archive is over the limit of {MAX_ARCHIVE_BYTES >> 20} MiB.")
    try:
        return _collect(_zip_members(archive) if archive.startswith((b"PK\3\4", b"PK\5\6")) else _tar_members(archive))
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, OSError, EOFError, ValueError, RuntimeError) as error:
        raise _unreadable(f"This is not a readable tar, tar.gz or zip archive ({error!s:.100}).") from None
    except (OverflowError, IndexError):
        raise _unreadable("The archive's headers are damaged.") from None


def pack(path: Path) -> bytes:
    """The archive at `path`, or a new one of the folder there."""
    if not path.is_dir():
        with path.open("rb") as file:
            return file.read(MAX_ARCHIVE_BYTES + 1)
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in _collect(_folder_members(path)).items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def _collect(members: Iterable[_Member]) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    kept_bytes = 0
    for member in members:
        path = PurePosixPath(member.name.replace("\\", "/"))
        if len(member.name) > MAX_PATH_LENGTH or path.is_absolute() or ".." in path.parts:
            raise _unreadable(f"The path {member.name!r:.100} is too long, or leads outside the archive.")
        if any(map(_is_litter, path.parts)):
            continue
        if not member.is_regular:
            raise _unreadable(f"{member.name!r} is a link or a special file. Put a plain copy in its place.")
        if str(path) in files:
            raise _unreadable(f"The archive holds {member.name!r} twice. Make it afresh.")
        kept_bytes += member.size
        if kept_bytes > MAX_KEPT_BYTES or len(files) == MAX_KEPT_FILES:
            raise _too_large(
                f"With {member.name!r} the candidate is over the limit of {MAX_KEPT_BYTES >> 20} MiB "
                f"or {MAX_KEPT_FILES} files."
            )
        files[str(path)] = member.read()
    return files


def _is_litter(name: str) -> bool:
    return name.startswith(".") or any(fnmatchcase(name.lower(), pattern) for pattern in LITTER)


def _folder_members(root: Path) -> Iterator[_Member]:
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = sorted(name for name in subfolders if not _is_litter(name))
        links = [name for name in subfolders if Path(folder, name).is_symlink()]
        for path in (Path(folder, name) for name in sorted(names + links)):
            status = path.lstat()
            yield _Member(
                path.relative_to(root).as_posix(), status.st_size, stat.S_ISREG(status.st_mode), path.read_bytes
            )


def _tar_members(archive: bytes) -> Iterator[_Member]:
    if archive.startswith(b"\x1f\x8b"):
        archive = gzip.GzipFile(fileobj=io.BytesIO(archive)).read(MAX_UNPACKED_BYTES + 1)
        if len(archive) > MAX_UNPACKED_BYTES:
            raise _too_large(f"The archive unpacks to over the limit of {MAX_UNPACKED_BYTES >> 20} MiB.")
    with tarfile.open(fileobj=io.BytesIO(archive), mode="r:", tarinfo=_CheckedHeader) as opened:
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


def _zip_members(archive: bytes) -> Iterator[_Member]:
    with zipfile.ZipFile(io.BytesIO(archive)) as opened:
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
    return Rejection("intake", "too_large", f"{reason} Send only the manifest and the source.")


def _too_many_members() -> Rejection:
    return _too_large(f"The archive is over the limit of {MAX_MEMBERS:,} members.")
