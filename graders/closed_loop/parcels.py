"""Sends tasks and rerankers to worker processes. Each is pickled once, and unpickled once in each process."""

import sys
from contextlib import ExitStack
from dataclasses import dataclass
from types import ModuleType
from typing import Any
from uuid import uuid4

import cloudpickle
import numpy as np

from graders.closed_loop.fingerprint import is_users_module
from resolvent.errors import TaskError

KEPT = 32  # unpickled objects in each process

_opened: dict[str, Any] = {}


@dataclass(frozen=True)
class Parcel:
    key: str
    content: np.ndarray  # bytes as an array, since joblib sends a large array only once

    @classmethod
    def of(cls, thing: Any, code: Any, what: str) -> "Parcel":
        """Pickle `thing`, which runs the user's `code`. Raises `TaskError`, naming `what`, if that is impossible."""
        module = sys.modules.get(getattr(getattr(code, "func", code), "__module__", None) or "")
        # Importing the module again would lose what the caller has set in it, so its values are sent if they can be.
        for by_value in ([module], []) if module and is_users_module(module) else ([],):
            try:
                return cls(uuid4().hex, np.frombuffer(_pickle(thing, by_value), np.uint8))
            except Exception as error:
                cause = error
        raise TaskError(f"{what} cannot be sent to other processes: {cause}. Use jobs=1, or pass a file's path.")

    def open(self) -> Any:
        thing = _opened.pop(self.key) if self.key in _opened else cloudpickle.loads(self.content.tobytes())
        _opened[self.key] = thing
        if len(_opened) > KEPT:
            del _opened[next(iter(_opened))]
        return thing


def _pickle(thing: Any, by_value: list[ModuleType]) -> bytes:
    with ExitStack() as undo:
        for module in by_value:
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
        return cloudpickle.dumps(thing)
