"""A task's files as one archive, which a shared database carries, and each machine's unpacked copies of them."""

import io
import shutil
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

from filelock import FileLock

from beds.task_bed import Files, TaskCard, changed_files
from resolvent.errors import SetupError, TaskError

MAX_BYTES = 1 << 30


def pack(folder: Path, files: Files) -> bytes:
    """Return an archive of `files`, which is the same for the same content. Raises `TaskError` if it is too large."""
    sizes = {name: (folder / name).stat().st_size for name, _ in files}
    if sum(sizes.values()) > MAX_BYTES:
        raise TaskError(
            f"The task's files are over the limit of {MAX_BYTES >> 30} GiB, and the largest is "
            f"{max(sizes, key=sizes.__getitem__)}. Put it on each worker, and name it by its absolute path."
        )
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in sizes:
            archive.writestr(zipfile.ZipInfo(name), (folder / name).read_bytes())
    return buffer.getvalue()


def unpack(content: bytes, folder: Path) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        archive.extractall(folder)


def local_copy(data: Path, card: TaskCard, fetch: Callable[[], bytes]) -> Path:
    """Return the folder of this machine's copy. If that is missing or changed, unpack what `fetch` returns first."""
    folder = _folder(data, card)
    if changed_files(folder, card.files):
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        with FileLock(folder.parent / "unpacking.lock"):
            if changed_files(folder, card.files):
                unpack(fetch(), folder)
            if changed := changed_files(folder, card.files):
                raise SetupError(f"The stored {changed[0]} of bed {card.name} is damaged. Add it again with --replace.")
    return folder


def delete_copies(data: Path, name: str, but_for: Iterable[TaskCard] = ()) -> None:
    """Delete this machine's copies of the bed `name`, but for those of the given versions."""
    for folder in set((data.resolve() / "tasks").glob("*.*/")) - {_folder(data, card) for card in but_for}:
        if folder.stem == name:
            shutil.rmtree(folder, ignore_errors=True)  # another worker may be deleting it too


def copied_beds(data: Path) -> set[str]:
    """Return the names of the beds that this machine has a copy of."""
    return {folder.stem for folder in (data / "tasks").glob("*.*/")}


def _folder(data: Path, card: TaskCard) -> Path:
    return data.resolve() / "tasks" / f"{card.name}.{card.digest[:16]}"
