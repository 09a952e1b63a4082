"""Finds the files and packages that a task needs, by reading its source."""

import ast
import os
import sys
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path

from beds.task_bed import Files, file_digest
from resolvent.errors import TaskError


def task_files(task: Path, included: Iterable[Path] = ()) -> Files:
    """Return the task's file, and those in or below its folder that it imports or names in a string, with digests.

    The same goes for each Python file that is found. `included` are more files, or whole folders. Raises `TaskError`.
    """
    root, found = task.parent, {}
    waiting = [*(file for path in included for file in _included_files(root, path)), task]
    while waiting:
        if (file := waiting.pop()) in found:
            continue
        if (digest := file_digest(file)) is None:
            raise TaskError(f"{str(file)!r} cannot be read. A task is a Python file, given as FILE.py[:FUNCTION].")
        found[file] = digest
        if file.suffix == ".py":
            nodes = _nodes(file)
            waiting += [*_imported_files(root, file, nodes), *_named_files(root, file, nodes)]
    return tuple((file.relative_to(root).as_posix(), found[file]) for file in (task, *sorted(found.keys() - {task})))


def installed_imports(task: Path, files: Files) -> tuple[str, ...]:
    """Return the installed packages that the task's file imports, even where a few episodes never reach the import."""
    names = {parts[0] for level, parts in _imports(_nodes(task)) if not level}
    own = {Path(name).parts[0].removesuffix(".py") for name, _ in files}
    return tuple(sorted(filter(find_spec, names - own - sys.stdlib_module_names - {"__main__"})))


def _included_files(root: Path, path: Path) -> list[Path]:
    path = path.parent.resolve() / path.name if path.is_symlink() else path.resolve()
    if not path.is_relative_to(root):
        raise TaskError(f"{str(path)!r} cannot be included, as it is not in or below the task's folder, {str(root)!r}.")
    if not path.is_dir():
        return [path]
    files = (file for file in path.rglob("*") if file.is_file())
    return [file for file in files if not {"__pycache__", ".git"} & set(file.relative_to(path).parts)]


def _nodes(file: Path) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(file.read_bytes())))
    except (SyntaxError, ValueError):
        return []  # if the task runs this file, that reports the error


def _imports(nodes: list[ast.AST]) -> Iterator[tuple[int, list[str]]]:
    """Yield each import's number of leading dots, and the parts of its name."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((0, alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = node.module.split(".") if node.module else []
            yield from ((node.level, [*package, alias.name]) for alias in node.names)


def _imported_files(root: Path, file: Path, nodes: list[ast.AST]) -> Iterator[Path]:
    for level, parts in _imports(nodes):
        place = Path(os.path.normpath(file.joinpath(*[".."] * level))) if level else root
        for part in parts if place.is_relative_to(root) else ():
            place /= part
            yield from filter(Path.is_file, (place.with_suffix(".py"), place / "__init__.py"))


def _named_files(root: Path, file: Path, nodes: list[ast.AST]) -> Iterator[Path]:
    """Yield the files that strings name, alone or joined, as in `HERE / "weights" / "model.pt"`."""
    texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    names = [text for text in texts if not os.path.isabs(text)]
    folders = [folder for folder in file.parents if folder.is_relative_to(root)]
    for folder in folders:  # which grows
        for path in (Path(os.path.normpath(folder / name)) for name in names):
            if path.is_relative_to(root) and os.path.isfile(path):
                yield path
            elif path.is_relative_to(root) and os.path.isdir(path) and not any(map(path.samefile, folders)):
                folders.append(path)
