"""Digests of a user's code and the values that it uses, so that a run resumes only while its task is unchanged."""

import hashlib
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

OUR_PACKAGES = {"beds", "daedalus", "graders", "resolvent", "sandbox", "service"}
PLAIN_VALUES = (type(None), bool, int, float, complex, str, bytes, range, PurePath, np.generic)


def is_users_module(module: ModuleType) -> bool:
    """Say whether `module` is the user's own, as against the standard library, an installed package or daedalus."""
    file = vars(module).get("__file__")
    if not isinstance(file, str):
        return module.__name__ == "__main__"  # a notebook
    is_installed = "-packages" in file or file.startswith((sysconfig.get_path("stdlib"), sysconfig.get_path("scripts")))
    name = getattr(vars(module).get("__spec__"), "name", module.__name__)
    return not is_installed and name.partition(".")[0] not in OUR_PACKAGES


def sources_digest() -> str:
    """Return a digest of the files of all the user's own modules that are loaded."""
    modules = [module for module in list(sys.modules.values()) if type(module) is ModuleType]
    digest = hashlib.sha256()
    for file in sorted({str(vars(module).get("__file__")) for module in modules if is_users_module(module)}):
        with suppress(OSError):  # such as the "file" of a script that was piped in
            digest.update(Path(file).read_bytes())
    return digest.hexdigest()


def fingerprint(*things: Any, reads_libraries: bool = False) -> str:
    """Return a digest of `things`, and of the code, settings and weights that they refer to.

    A pickle will not do, as it holds addresses that differ between processes. An object of an installed package counts
    by its type alone, since a simulator's state changes as it is played. With `reads_libraries` its state counts too,
    which tells two fitted models apart.
    """
    digest, seen, waiting = hashlib.sha256(), {}, list(things)
    while waiting:
        thing = waiting.pop()
        digest.update(type(thing).__qualname__.encode())
        if isinstance(thing, PLAIN_VALUES):
            digest.update(repr(thing).encode(errors="backslashreplace"))
        elif id(thing) not in seen:
            seen[id(thing)] = thing  # kept alive, so that its id is not used again
            waiting.extend(_parts(thing, reads_libraries))
    return digest.hexdigest()


def _parts(thing: Any, reads_libraries: bool) -> Iterator[Any]:
    if isinstance(thing, torch.Tensor):
        with suppress(RuntimeError, TypeError, ValueError):  # sparse, or without data
            yield from (tuple(thing.shape), thing.detach().cpu().flatten().contiguous().view(torch.uint8).numpy())
    elif isinstance(thing, np.ndarray):
        yield from (thing.shape, thing.tolist() if thing.dtype.hasobject else hashlib.sha256(thing.tobytes()).digest())
    elif isinstance(thing, dict):
        yield from thing.items()
    elif isinstance(thing, list | tuple):
        yield from thing
    elif isinstance(thing, set | frozenset):
        yield from sorted(fingerprint(each, reads_libraries=reads_libraries) for each in thing)
    elif isinstance(thing, partial):
        yield from (thing.func, thing.args, thing.keywords)
    elif isinstance(thing, MethodType):
        yield from (thing.__func__, thing.__self__)
    elif isinstance(thing, staticmethod | classmethod | property):
        yield thing.fget if isinstance(thing, property) else thing.__func__
    elif isinstance(thing, CodeType):
        yield from (thing.co_code, thing.co_consts, thing.co_names)
    elif isinstance(thing, FunctionType):
        yield from _function_parts(thing)
    elif isinstance(thing, type):
        yield thing.__qualname__
        if _is_users(thing):
            yield from (thing.__bases__, {name: each for name, each in vars(thing).items() if name != "__slotnames__"})
    elif not isinstance(thing, ModuleType):
        yield from _object_parts(thing, reads_libraries)


def _object_parts(thing: Any, reads_libraries: bool) -> Iterator[Any]:
    yield type(thing)
    if isinstance(thing, torch.jit.ScriptModule):  # its code and weights are not among its attributes
        yield from (getattr(thing, "code", None), thing.state_dict(), list(thing.children()))
    elif isinstance(thing, torch.nn.Module) or _is_users(type(thing)):
        yield object.__getstate__(thing)  # its attributes and its slots
    else:
        yield getattr(thing, "__dict__", {}).get("__wrapped__")
        if reads_libraries:
            with suppress(Exception):  # a lock or an open file, say
                yield thing.__reduce_ex__(4)  # what pickle would store


def _function_parts(function: FunctionType) -> Iterator[Any]:
    yield from (function.__qualname__, vars(function).get("__wrapped__"))
    if not _is_users(function):
        return
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # an empty cell
            yield cell.cell_contents
    names = sorted(_names(function.__code__))
    for value in (function.__globals__[name] for name in names if name in function.__globals__):
        is_module = isinstance(value, ModuleType) and is_users_module(value)
        yield [vars(value).get(name) for name in names] if is_module else value


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _is_users(thing: type | FunctionType) -> bool:
    module = sys.modules.get(thing.__module__)
    return module is None or is_users_module(module)  # `runpy` leaves no module behind
