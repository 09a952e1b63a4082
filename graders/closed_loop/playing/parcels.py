"""Sends tasks and rerankers to worker processes. Each is pickled once, and unpickled once in each process."""

import sys
from contextlib import ExitStack
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Literal
from uuid import uuid4

import cloudpickle
import numpy as np

from graders.closed_loop.playing.fingerprint import is_users_module
from graders.closed_loop.task import users_traceback
from resolvent.errors import TaskError

KEPT = {"task": 2, "arm": 32}  # how many stay unpickled in each process. A task may hold a large model.

_opened: dict[str, dict[str, Any]] = {kind: {} for kind in KEPT}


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

    def open(self, kind: Literal["task", "arm"]) -> Any:
        """Return what was pickled. Raises `TaskError` if this process cannot unpickle it."""
        opened = _opened[kind]
        if self.key not in opened:
            try:
                opened[self.key] = cloudpickle.loads(self.content.tobytes())
            except Exception as error:
                advice = f"A worker could not load the {kind}. Use jobs=1, or pass a file's path."
                raise TaskError(f"{advice}\n{users_traceback(error)}") from None
            if len(opened) > KEPT[kind]:
                del opened[next(iter(opened))]
        return opened[self.key]


def _pickle(thing: Any, by_value: list[ModuleType]) -> bytes:
    with ExitStack() as undo:
        for module in by_value:
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
        return cloudpickle.dumps(thing)
