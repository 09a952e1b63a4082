"""Hide every file but Python's own and the libraries that a submission may import."""

import ctypes
import sys
import sysconfig
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from importlib.util import find_spec
from pathlib import Path

from py_landlock import AccessFs, Landlock

# torch, numpy, what they import on demand, and ours. Never `beds` or `graders`.
LIBRARIES = (
    *("torch", "functorch", "torchgen", "numpy", "sympy", "mpmath", "networkx", "jinja2", "markupsafe", "fsspec"),
    *("filelock", "typing_extensions", "safetensors", "msgspec", "resolvent", "sandbox"),
)


@dataclass(frozen=True)
class Libraries:
    """What a sandbox may import. It is also an import hook, since site-packages cannot be listed from inside."""

    specs: dict[str, ModuleSpec]
    standard_folders: list[str]
    readable: list[Path]

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return self.specs.get(name)


def find_libraries() -> Libraries:
    specs = {name: spec for name in LIBRARIES if (spec := find_spec(name))}
    readable = [
        Path(place) for spec in specs.values() for place in spec.submodule_search_locations or [str(spec.origin)]
    ]
    readable += [bundled for place in readable if (bundled := place.with_name(f"{place.name}.libs")).exists()]
    standard = _standard_folders()
    # Rules reach all the way down, and other packages are installed below the standard library.
    readable += [child for folder in standard for child in Path(folder).iterdir() if _is_standard(child)]
    return Libraries(specs, standard, readable)


def load_system_libraries() -> None:
    """Load what the standard library's compiled modules link to, such as libsqlite3, before those files are hidden."""
    for folder in _standard_folders():
        for file in Path(folder).iterdir():
            if file.name.endswith(tuple(EXTENSION_SUFFIXES)):
                with suppress(OSError):  # then it cannot be imported outside a sandbox either
                    ctypes.CDLL(str(file))


def restrict_files(libraries: Libraries) -> None:
    sys.path[:] = libraries.standard_folders
    sys.meta_path.append(libraries)
    # An older kernel lacks rules for truncation, sockets and signals. Seccomp closes those too.
    rules = Landlock(strict=False)
    rules.add_path_rule(*libraries.standard_folders, access=AccessFs.READ_DIR)
    rules.allow_read(*(path for path in libraries.readable if path.is_dir()))
    rules.add_path_rule(*(path for path in libraries.readable if path.is_file()), access=AccessFs.READ_FILE)
    rules.apply()


def _standard_folders() -> list[str]:
    folders = sorted({sysconfig.get_path("stdlib"), sysconfig.get_config_var("DESTSHARED")} & set(sys.path))
    return folders + [folder for folder in sys.path if Path(folder).name == "lib-dynload" and folder not in folders]


def _is_standard(path: Path) -> bool:
    return not path.name.endswith("-packages")
