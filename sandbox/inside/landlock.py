"""Hide every file but Python's own and the libraries that a candidate may import."""

import sys
import sysconfig
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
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
    """Also an import hook, since the folders that hold these cannot be listed from inside."""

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
    standard = sorted({sysconfig.get_path("stdlib"), sysconfig.get_config_var("DESTSHARED")} & set(sys.path))
    standard += [folder for folder in sys.path if Path(folder).name == "lib-dynload" and folder not in standard]
    # Rules reach all the way down, and other packages are installed below the standard library.
    readable += [child for folder in standard for child in Path(folder).iterdir() if _is_standard(child)]
    return Libraries(specs, standard, readable)


def restrict_files(libraries: Libraries) -> None:
    sys.path[:] = libraries.standard_folders
    sys.meta_path.append(libraries)
    # An older kernel lacks rules for truncation, sockets and signals. Seccomp closes those too.
    rules = Landlock(strict=False)
    rules.add_path_rule(*libraries.standard_folders, access=AccessFs.READ_DIR)
    rules.allow_read(*(path for path in libraries.readable if path.is_dir()))
    rules.add_path_rule(*(path for path in libraries.readable if path.is_file()), access=AccessFs.READ_FILE)
    rules.apply()


def _is_standard(path: Path) -> bool:
    return not path.name.endswith("-packages")
