"""A closed-loop bed that is made of an operator's own task. The task is trusted code, as every bed is."""

import hashlib
import importlib
import sys
from collections.abc import Callable, Collection
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, Literal

from beds.bed import Terms
from beds.cache import Cache
from beds.closed_loop import ClosedLoopBed, Preparation
from beds.figures import Record
from beds.logs.bed_file import feature_names

Files = tuple[tuple[str, str], ...]  # each file's path from the task's folder, with its digest

_in_use: tuple[Path, Files] | None = None  # the task whose neighbours can now be imported


class TaskCard(Record):
    """All of such a bed but the content of its files."""

    format: Literal[1] = 1
    name: str
    folder: Path  # where the files are, on the machine that stores this card
    files: Files  # the task's own comes first
    function: str
    packages: tuple[str, ...]  # that the task's file imports
    objective: Literal["cost", "success"]
    candidates: int
    features: int
    terms: Terms
    preparation: Preparation
    public_training: bool

    @property
    def digest(self) -> str:
        """The identity of the files, wherever they are."""
        return hashlib.sha256(repr(self.files).encode()).hexdigest()

    def lacking_packages(self) -> str | None:
        """Return a sentence that names the task's packages which are not installed here, or None."""
        lacking = ", ".join(package for package in self.packages if find_spec(package) is None)
        return f"Bed {self.name} needs packages that are not installed here: {lacking}." if lacking else None


class TaskBed(ClosedLoopBed):
    """The base of the beds that `task_bed` makes."""

    card: ClassVar[TaskCard]

    @property
    def candidates(self) -> int:
        return self.card.candidates

    @property
    def features(self) -> tuple[str, ...]:
        return feature_names(self.card.features, has_endpoints=False, given=())


@lru_cache(maxsize=256)
def task_bed(stored: TaskCard, fetch: Callable[[], Path] | None = None) -> TaskBed:
    """Return the bed that a card describes. Nothing of the task is run until the bed is used.

    The task's files are in the card's folder. Or they come from `fetch`, which returns the folder of a copy. Such a bed
    is never `missing`, since a server offers it even if only its workers can play it.
    """
    definition = repr((stored.digest, stored.function, stored.preparation))

    class OfTask(TaskBed):
        card: ClassVar = stored
        family: ClassVar = stored.name
        version: ClassVar = int(hashlib.sha256(definition.encode()).hexdigest()[:15], 16)
        summary: ClassVar = f"A planner with the ranker in its loop, scored by {stored.terms.test_episodes:,} episodes"
        objective: ClassVar = stored.objective
        terms: ClassVar = stored.terms
        preparation: ClassVar = stored.preparation
        private: ClassVar = not stored.public_training

        @classmethod
        def missing(cls) -> str | None:
            if fetch:
                return None
            if changed := changed_files(stored.folder, stored.files):
                return f"A file of bed {stored.name}, {changed[0]}, is gone or edited. Add it again with --replace."
            return stored.lacking_packages()

        def task(self, cache: Cache) -> Callable[..., Any] | str:
            folder = fetch() if fetch else stored.folder
            import_from(folder, stored.files)
            return f"{folder / stored.files[0][0]}:{stored.function}"

    return OfTask()


def file_digest(file: Path) -> str | None:
    """Return the digest of a file's content, or None if it cannot be read."""
    try:
        status = file.stat()
        return _read_digest(file, status.st_ino, status.st_size, status.st_ctime_ns)
    except OSError:
        return None


def changed_files(folder: Path, files: Files) -> list[str]:
    """Return those of `files` that are not in `folder`, or have another content there."""
    return [name for name, digest in files if file_digest(folder / name) != digest]


def import_from(folder: Path, files: Files) -> None:
    """Make imports find this task's neighbours, and no longer the last task's.

    One worker plays many tasks, and two of them, or two versions of one, may each have a `model.py`.
    """
    global _in_use
    if _in_use == (folder, files):
        return
    if _in_use:
        last_folder, last_files = _in_use
        _forget_modules(last_folder, {Path(name).parts[0].removesuffix(".py") for name, _ in last_files})
        if str(last_folder) in sys.path:
            sys.path.remove(str(last_folder))
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    _in_use = folder, files


def _forget_modules(folder: Path, names: Collection[str]) -> None:
    """Forget the top-level modules `names` and their submodules, if they were imported from `folder`."""
    loaded = {name: vars(sys.modules[name]) for name in names if name in sys.modules}
    places = {name: [module.get("__file__") or "", *module.get("__path__", ())] for name, module in loaded.items()}
    own = {name for name in loaded if any(Path(place).parent == folder for place in places[name])}
    for name in [name for name in sys.modules if name.partition(".")[0] in own]:
        del sys.modules[name]


@lru_cache(maxsize=4096)
def _read_digest(file: Path, *version: int) -> str:
    """`version` changes when the file does, so a process reads each file only once."""
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()
