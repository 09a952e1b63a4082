"""Import the submission's files from memory, as if their folder stood first on the path."""

import importlib
import sys
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_loader
from types import CodeType, ModuleType

from sandbox.inside.faults import ROOT

PACKAGE = "__candidate__"  # the entry's parent, so that relative imports work too


def import_entry(sources: dict[str, bytes], entry: str) -> ModuleType:
    """Run the file `entry` of `sources`, which holds each file's content by its path, and return its module."""
    folder, _, _ = entry.rpartition("/")
    sys.meta_path.insert(0, _Finder(sources, ["", f"{folder}/"]))
    parents = [part for part in folder.split("/") if part]
    loader = _Loader(sources, entry)
    spec = spec_from_loader(".".join([PACKAGE, *parents, "__entry__"]), loader, is_package=False)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


class _Loader(SourceLoader):
    def __init__(self, sources: dict[str, bytes], file: str) -> None:
        self.sources, self.file = sources, file

    def get_filename(self, fullname: str) -> str:
        return ROOT + self.file

    def get_data(self, path: str) -> bytes:
        return self.sources[self.file]

    def source_to_code(self, data: bytes, path: str, *_: object, **__: object) -> CodeType:  # type: ignore[override]
        # Python 3.15 also passes the module's name. Asserts are left out, as one on a tensor would branch on values.
        return compile(data, path, "exec", dont_inherit=True, optimize=1)


class _Finder(MetaPathFinder):
    def __init__(self, sources: dict[str, bytes], folders: list[str]) -> None:
        self.sources, self.folders = sources, folders

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if fullname == PACKAGE:
            return ModuleSpec(fullname, None, is_package=True)
        for folder in self.folders:
            stem = folder + fullname.removeprefix(f"{PACKAGE}.").replace(".", "/")
            for file, is_package in ((f"{stem}/__init__.py", True), (f"{stem}.py", False)):
                if file in self.sources:
                    return spec_from_loader(fullname, _Loader(self.sources, file), is_package=is_package)
            if any(file.startswith(f"{stem}/") for file in self.sources):
                return ModuleSpec(fullname, None, is_package=True)
        return None
