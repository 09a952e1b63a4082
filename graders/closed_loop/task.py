"""Finds the function that plays a user's episodes."""

import inspect
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any
from uuid import uuid4
from weakref import WeakKeyDictionary

from resolvent.errors import TaskError

BATCH = 50  # seeds in one call of `episodes`. It is fixed, so that results do not depend on the number of processes.

TaskLike = Callable[..., Any] | ModuleType | str | PathLike[str]

_modules: "WeakKeyDictionary[UserFile, ModuleType]" = WeakKeyDictionary()


@dataclass(frozen=True)
class UserFile:
    """A user's Python file. It is run once in each process, so only its path has to be sent there."""

    path: Path
    reading: str = field(default_factory=lambda: uuid4().hex)  # a new `UserFile` runs the file again

    def load(self) -> ModuleType:
        """Return the file as a module. Raises `TaskError` if it cannot be read, or raises an error."""
        if self not in _modules:
            _modules[self] = self._run()
        return _modules[self]

    def _run(self) -> ModuleType:
        try:
            source = self.path.read_bytes()
        except OSError as error:
            raise TaskError(f"{str(self.path)!r} cannot be read: {error.strerror}.") from None
        module = ModuleType(f"__task_{self.path.stem.replace('.', '_')}__")
        module.__file__ = str(self.path)
        sys.modules[module.__name__] = module
        if str(self.path.parent) not in sys.path:  # so that it imports its neighbours, as a script would
            sys.path.insert(0, str(self.path.parent))
        try:
            exec(compile(source, self.path, "exec", dont_inherit=True), vars(module))
        except (Exception, SystemExit) as error:
            raise TaskError(f"{self.path.name} failed while it was loaded.\n{users_traceback(error)}") from error
        return module


@dataclass(frozen=True)
class FileFunction:
    """A function in a user's file."""

    file: UserFile
    name: str

    def load(self) -> Callable[..., Any]:
        function = getattr(self.file.load(), self.name, None)
        if not callable(function):
            raise TaskError(f"{self.file.path.name} defines no function {self.name!r}.")
        return function


@dataclass(frozen=True)
class Task:
    """`source` is `episode(seed, reranker)`, or `episodes(seeds, reranker)` if `is_batched`."""

    source: Callable[..., Any] | FileFunction
    is_batched: bool

    @property
    def batch(self) -> int:
        return BATCH if self.is_batched else 1

    def load(self) -> Callable[..., Any]:
        return self.source.load() if isinstance(self.source, FileFunction) else self.source


def load_task(task: TaskLike | Task, open_file: Callable[[Path], UserFile] = UserFile) -> Task:
    """Find the task in a function, a module, or a path of the form `FILE.py` or `FILE.py:FUNCTION`.

    A function is batched if it is named `episodes`, or its first argument `seeds`. Raises `TaskError` if there is no
    such function, or its file fails.
    """
    if isinstance(task, Task):
        return task
    source: Callable[..., Any] | FileFunction
    if isinstance(task, str | PathLike):
        path, name = split_reference(str(task))
        file = open_file(path.resolve())
        source = FileFunction(file, name or _entry(file.load(), path.name))
    else:
        source = getattr(task, _entry(task, task.__name__)) if isinstance(task, ModuleType) else task
    function = Task(source, False).load()
    try:
        first = next(iter(inspect.signature(function).bind(0, None).arguments))
    except TypeError as error:
        raise TaskError(f"A task must be a function of (seed, reranker), or a file that has one: {error}.") from None
    return Task(source, first == "seeds" or getattr(function, "__name__", "") == "episodes")


def split_reference(text: str) -> tuple[Path, str]:
    """Split `PATH:PART` in two. The part is empty if `text` as a whole is a path."""
    if not Path(text).exists():
        for at in (at for at, char in enumerate(text) if char == ":" and at > 1):  # past a Windows drive letter
            if Path(text[:at]).exists():
                return Path(text[:at]), text[at + 1 :]
    return Path(text), ""


def users_traceback(error: BaseException) -> str:
    """Format the last frames of `error`, leaving out those of this package."""
    frames = [each for each in traceback.extract_tb(error.__traceback__) if not _is_ours(each.filename)]
    return "".join(traceback.format_list(frames[-6:]) + traceback.format_exception_only(error)).rstrip()


def _is_ours(filename: str) -> bool:
    return Path(filename).is_relative_to(Path(__file__).parent)


def _entry(module: ModuleType, name: str) -> str:
    for entry in ("episodes", "episode"):
        if callable(getattr(module, entry, None)):
            return entry
    raise TaskError(
        f"{name} defines neither episode(seed, reranker) nor episodes(seeds, reranker). "
        "`daedalus init --task` writes an example."
    )
