"""Find the libraries that a submission may import, and make imports find no others."""

import ctypes
import re
import sys
import sysconfig
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from importlib.metadata import Distribution, DistributionFinder, distribution, distributions
from importlib.util import find_spec
from pathlib import Path

from sandbox.parent import ParentOptions

# torch, numpy, what they import on demand, einops, and ours. Never `beds` or `graders`.
LIBRARIES = (
    *("torch", "functorch", "torchgen", "numpy", "sympy", "mpmath", "networkx", "jinja2", "markupsafe", "fsspec"),
    *("filelock", "typing_extensions", "packaging", "safetensors", "msgspec", "einops", "resolvent", "sandbox"),
)
# An open submission may also import these distributions, and what they require.
OPEN_DISTRIBUTIONS = ("cloudpickle", "lightgbm", "scikit-learn", "scipy", "xgboost", "xgboost-cpu")


@dataclass(frozen=True)
class Libraries:
    """What a sandbox may import. It is also an import hook, since site-packages cannot be listed from inside."""

    specs: dict[str, ModuleSpec]
    distributions: dict[str, Distribution]
    standard_folders: list[str]
    readable: list[Path]

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return self.specs.get(name)

    def find_distributions(self, context: DistributionFinder.Context) -> list[Distribution]:
        """Answer `importlib.metadata`, through which packages ask for one another's versions."""
        return [each for name, each in self.distributions.items() if _normal(context.name or name) == name]

    def modules_of(self, name: str) -> list[str]:
        """Return the public modules that a distribution provides, or none if it is not among these."""
        found = self.distributions.get(_normal(name))
        return [each for each in _modules(found) if each in self.specs and each[0] != "_"] if found else []


def find_libraries(options: ParentOptions) -> Libraries:
    """Find those of the libraries that are installed, for the kind of submission and the packages in `options`."""
    found: dict[str, Distribution] = {}
    if options.kind == "open":  # packages that travel with it ask for torch's version too
        found = _with_requirements([*OPEN_DISTRIBUTIONS, *options.packages]) | {"torch": distribution("torch")}
    names = [*LIBRARIES, *(name for each in found.values() for name in _modules(each))]
    specs = {name: spec for name in names if (spec := find_spec(name))}
    readable = [
        Path(place) for spec in specs.values() for place in spec.submodule_search_locations or [str(spec.origin)]
    ]
    readable += [bundled for place in readable if (bundled := place.with_name(f"{place.name}.libs")).exists()]
    readable += [Path(str(each.locate_file(name))) for each in found.values() for name in _top_level(each)]
    standard = _standard_folders()
    # Rules reach all the way down, and other packages are installed below the standard library.
    readable += [child for folder in standard for child in Path(folder).iterdir() if _is_standard(child)]
    return Libraries(specs, found, standard, list(dict.fromkeys(readable)))


def load_system_libraries() -> None:
    """Load what the standard library's compiled modules link to, such as libsqlite3, before those files are hidden."""
    for folder in _standard_folders():
        for file in Path(folder).iterdir():
            if file.name.endswith(tuple(EXTENSION_SUFFIXES)):
                with suppress(OSError):  # then it cannot be imported outside a sandbox either
                    ctypes.CDLL(str(file))


def restrict_imports(libraries: Libraries) -> None:
    """Make imports find `libraries`, and fail plainly for any other package. This protects nothing."""
    sys.path[:] = libraries.standard_folders
    sys.meta_path.append(libraries)


def _with_requirements(names: Iterable[str]) -> dict[str, Distribution]:
    found: dict[str, Distribution] = {}
    wanted, seen = list(names), {"daedalus"}  # which holds the beds and the graders
    while wanted:
        if (name := _normal(wanted.pop())) not in seen and (each := next(iter(distributions(name=name)), None)):
            found[name] = each
            wanted += [line for line in each.requires or () if "extra ==" not in line]
        seen.add(name)
    return found


def _top_level(installed: Distribution) -> list[str]:
    """Return the files and folders that a distribution has put directly in site-packages."""
    names = {re.split("[/,]", line)[0] for line in (installed.read_text("RECORD") or "").splitlines()}
    return sorted(names - {"", ".", "..", "__pycache__"})


def _modules(installed: Distribution) -> list[str]:
    files = _top_level(installed)
    names = [name.partition(".")[0] if name.endswith((".py", *EXTENSION_SUFFIXES)) else name for name in files]
    return [name for name in names if name.isidentifier()]


def _normal(requirement: str) -> str:
    """Return the distribution's name, in its one spelling, from a name or a requirement such as "A_b>=1"."""
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement)[0]).lower()


def _standard_folders() -> list[str]:
    folders = sorted({sysconfig.get_path("stdlib"), sysconfig.get_config_var("DESTSHARED")} & set(sys.path))
    return folders + [folder for folder in sys.path if Path(folder).name == "lib-dynload" and folder not in folders]


def _is_standard(path: Path) -> bool:
    return not path.name.endswith("-packages")
