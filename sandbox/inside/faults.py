"""Turn what went wrong in a submission into a reason that names the file, the line and the remedy."""

import errno
import re
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FrameType
from typing import Literal

from sandbox.environment import MEMORY_BYTES
from sandbox.messages import Refused

Stage = Literal["isolation", "seal", "budget"]

ROOT = "/candidate/"  # where the submission's files seem to be; they exist only in memory
SANDBOX_RULES = "A sandbox's limits are no outside file, no disk space, no network, and no other process or thread."
# Advice for the commonest mistakes, by a pattern in Python's or torch's message.
REMEDIES = {
    "^(ModuleNotFound|Import)Error": "A submission may import the standard library, torch, numpy, einops, "
    "resolvent and its own files.",
    "^KeyError|'dict' object has no": '`spec` is a dict of "K", "F", "param_budget", "features", "settings" '
    'and "params".',
    r"build\(\) (takes|missing)": "Define it as `def build(spec):`.",
    r"before Module.__init__": "Begin __init__ with `super().__init__()`.",
    r'missing the required "forward"': "Define `def forward(self, x):` on the module.",
    "shapes cannot be multiplied": 'Check each layer\'s width. x is [B, K, F], and F is spec["F"].',
    "index out of range|out of bounds|Class values must": "Size the table for every category and for padding, which "
    "is 0, or clamp the index.",
    "LinAlgError": "Add a small multiple of the identity to the matrix.",
    "NVIDIA|CUDA": 'Grading is on a CPU, so remove .cuda() and device="cuda".',
}


@dataclass(frozen=True)
class Blame:
    """What reasons need to know of the kind of submission. The defaults are a sealed submission's."""

    root: str = ROOT
    memory_bytes: int = MEMORY_BYTES
    remedies: Mapping[str, str] = field(default_factory=lambda: REMEDIES)


class Fault(BaseException):
    """The submission broke a rule. This is no `Exception`, so that its own error handling does not swallow it."""

    def __init__(self, stage: Stage, code: str, reason: str, where: str | None = None) -> None:
        text = f"{where}: {reason}" if where else reason
        super().__init__(text)
        self.refusal = Refused(stage, code, text[:2000].encode(errors="replace").decode())


def is_submitted(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(ROOT)


def place(file: str, line: int | None, root: str = ROOT) -> str:
    return f"{file.removeprefix(root)}, line {line}"


def current_line() -> str | None:
    """Return the file and line of the submission's code that is now running, if any is."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and not is_submitted(frame):
        frame = frame.f_back
    return frame and place(frame.f_code.co_filename, frame.f_lineno)


@contextmanager
def blamed(stage: Stage, doing: str, blame: Blame | None = None) -> Iterator[None]:
    """Turn any error in this block into a `Fault` at `stage`. `doing` is the subject of the reason's sentence."""
    try:
        yield
    except Fault:
        raise
    except BaseException as error:
        raise _fault(error, stage, doing, blame or Blame()) from None


def _fault(error: BaseException, stage: Stage, doing: str, blame: Blame) -> Fault:
    frames, root = traceback.extract_tb(error.__traceback__), blame.root
    own = [frame for frame in frames if frame.filename.startswith(root)]
    where = place(own[-1].filename, own[-1].lineno, root) if own else None
    if isinstance(error, SyntaxError) and str(error.filename).startswith(root):
        where, error = place(str(error.filename), error.lineno, root), type(error)(error.msg)
    said = f"{type(error).__name__}: {error!s:.600}".rstrip(". ").replace(root, ROOT)
    if own:
        print("".join(traceback.format_list(own[-20:])).replace(root, ROOT) + said, file=sys.stderr)

    number = getattr(error, "errno", None)
    if isinstance(error, MemoryError) or number == errno.ENOMEM or "allocate memory" in said or "bad_alloc" in said:
        reason = f"{doing} passed the memory limit of {blame.memory_bytes >> 20:,} MiB."
        return Fault(stage, "memory_limit", reason, where)
    if number in (errno.EPERM, errno.EACCES, errno.EROFS) or "start new thread" in said:
        return Fault("isolation", "denied", f"{doing} raised {said}. {SANDBOX_RULES}", where)
    remedy = next((f" {remedy}" for sign, remedy in blame.remedies.items() if re.search(sign, said)), "")
    return Fault(stage, "raised", f"{doing} raised {said}.{remedy}", where)
