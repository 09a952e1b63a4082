"""The memory limit, the environment variables and the code that every sandbox has, whichever backend starts it."""

from functools import cache
from pathlib import Path

from resolvent._source import source_digest

MEMORY_BYTES = 1536 << 20  # on top of what Python and torch map before the job arrives
OPEN_MEMORY_BYTES = 3072 << 20  # for an open submission, since boosting libraries copy the training set

ENVIRONMENT = {
    "LC_ALL": "C.UTF-8",
    "HOME": "/nonexistent",
    "USER": "sandbox",
    "PYTHONHASHSEED": "0",  # so that a replay builds the same module
    "PYTHONUNBUFFERED": "1",  # so that a kill loses nothing that was printed
    "PYTHONDONTWRITEBYTECODE": "1",
    # One thread: it is faster for models this small, and confinement binds only the thread that asks for it.
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # With these, a library that is asked for several jobs runs them in turn, and does not fail to start a thread.
    "OMP_THREAD_LIMIT": "1",
    "JOBLIB_MULTIPROCESSING": "0",
    "LOKY_MAX_CPU_COUNT": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "PYTORCH_JIT": "0",  # torch.jit.script leaves the code as it is
    "TORCHINDUCTOR_CACHE_DIR": "/",  # or importing torch.optim's classes would search for a writable folder
    # Keep freed activations for the next step, instead of faulting their pages in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}


@cache
def code_digest(*packages: str) -> str:
    """Return a digest of the code of our own `packages`. Editing a comment or a docstring does not change it."""
    root = Path(__file__).parent.parent
    return source_digest(sorted(path for package in packages for path in (root / package).rglob("*.py")))


def inside_digest() -> str:
    """Return the digest of the code that runs inside a sandbox. The host refuses a sandbox whose digest differs."""
    return code_digest("resolvent", "sandbox")


def grader_digest() -> str:
    """Return the digest of all the code that decides a verdict."""
    return code_digest("beds", "graders", "resolvent", "sandbox")
