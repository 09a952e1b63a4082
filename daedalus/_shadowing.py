"""Notice when a user's own file hides one of our packages, which have common names."""

import sys
from importlib.util import find_spec
from pathlib import Path

PACKAGES = ("beds", "graders", "resolvent", "sandbox", "service")


def check_packages() -> None:
    """Raise `ImportError`, naming the file, if Python would import something else in place of one of our packages."""
    root = Path(__file__).resolve().parent.parent
    for name in PACKAGES:
        spec = getattr(sys.modules[name], "__spec__", None) if name in sys.modules else find_spec(name)
        if spec and spec.origin and Path(spec.origin).resolve() != root / name / "__init__.py":
            raise ImportError(
                f"{spec.origin} hides daedalus's own package `{name}`. Rename it, or run from another folder.",
                name=name,
                path=spec.origin,
            )
