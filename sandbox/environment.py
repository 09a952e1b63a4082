"""What is the same inside every sandbox, whichever backend starts it."""

import hashlib
from functools import cache
from pathlib import Path

MEMORY_BYTES = 1536 << 20  # on top of what Python and torch map before the job arrives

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
    "CUDA_VISIBLE_DEVICES": "",
    "PYTORCH_JIT": "0",  # torch.jit.script leaves the code as it is
    "TORCHINDUCTOR_CACHE_DIR": "/",  # or importing torch.optim's classes would search for a writable folder
    # Keep freed activations for the next step, instead of faulting their pages in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}


@cache
def code_digest(*packages: str) -> str:
    """A digest of the source of our own packages."""
    root = Path(__file__).parent.parent
    digest = hashlib.sha256()
    for path in sorted(path for package in packages for path in (root / package).rglob("*.py")):
        digest.update(path.relative_to(root).as_posix().encode() + b"\0" + path.read_bytes())
    return digest.hexdigest()


def inside_digest() -> str:
    return code_digest("resolvent", "sandbox")
