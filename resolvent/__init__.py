"""Set operators, heads and rules for ranking a planner's candidates. It needs only torch, NumPy and safetensors.

The names are listed in `_public.py`. They load on first use, so that `resolvent.errors` and `resolvent.objectives`,
which every other package imports, do not bring torch with them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from resolvent._public import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        if name == "__all__" or not name.startswith("_"):
            public = import_module("resolvent._public")
            globals().update({each: getattr(public, each) for each in ("__all__", *public.__all__)})
        if name not in globals():
            raise AttributeError(f"module 'resolvent' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*__getattr__("__all__"), *globals()})
