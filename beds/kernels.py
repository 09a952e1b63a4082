"""How the beds' kernels are compiled and cached, and the functions that several of them share."""

import hashlib
import inspect
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit
from numba.extending import is_jitted

# Not all of fastmath: its reciprocal estimates are slower than a true division, and differ between processors.
OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nnan", "nsz"}}


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function with Numba, with `options` replacing our own, and cache the result on disk where possible."""

    def compile_kernel(function: Callable[..., Any]) -> Any:
        # Numba notices a change only in the function's own file, but it names the cache's files after the function.
        function.__qualname__ += f"_{_digest_of_imports(function)}"
        kernel = njit(**OPTIONS | options)(function)
        with suppress(RuntimeError):  # no folder can be written, so each process compiles it again
            kernel.enable_caching()
        return kernel

    return compile_kernel


def _digest_of_imports(function: Callable[..., Any]) -> str:
    """Digest what Numba may build into `function` from other files: our options, imported kernels and constants."""
    digest = hashlib.sha256(Path(__file__).read_bytes())
    for name, value in sorted(function.__globals__.items()):
        if is_jitted(value) and value.py_func.__module__ != function.__module__:
            digest.update(value.py_func.__qualname__.encode() + Path(inspect.getfile(value.py_func)).read_bytes())
        elif isinstance(value, int | float | np.generic | np.ndarray):
            digest.update(name.encode() + pickle.dumps(value))
    return digest.hexdigest()[:12]


@compiled()
def half_tanh(x: np.float32) -> np.float32:
    """tanh(x) / 2 within 4e-5, by a minimax ratio of polynomials, which compiles to vector instructions."""
    x = min(max(x, np.float32(-4.934528)), np.float32(4.934528))
    square = x * x
    above = np.float32(39.134048) + square * (np.float32(3.9993773) + square * np.float32(0.026154244))
    return x * above / (np.float32(78.280726) + square * (np.float32(34.054702) + square))
