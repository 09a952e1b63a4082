"""What the compiled kernels of several beds share."""

from functools import partial

import numpy as np
from numba import njit

# Not all of fastmath: its reciprocal estimates are slower than a true division, and differ between processors.
compiled = partial(njit, nogil=True, cache=True, error_model="numpy", fastmath={"contract", "reassoc", "nnan", "nsz"})


@compiled()
def half_tanh(x: np.float32) -> np.float32:
    """tanh(x) / 2 within 4e-5, by a minimax ratio of polynomials, which compiles to vector instructions."""
    x = min(max(x, np.float32(-4.934528)), np.float32(4.934528))
    square = x * x
    above = np.float32(39.134048) + square * (np.float32(3.9993773) + square * np.float32(0.026154244))
    return x * above / (np.float32(78.280726) + square * (np.float32(34.054702) + square))
