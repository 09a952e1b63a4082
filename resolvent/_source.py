"""Digests of Python source that ignore comments, docstrings and blank lines."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

# Parsing would add a quarter of a second to every start, and its result differs between versions of Python.
_TRIPLE_QUOTED = r'"""(?:[^"\\]+|\\.|"(?!""))*+"""' + r"|'''(?:[^'\\]+|\\.|'(?!''))*+'''"
_STRING = rf"""(?P<string>{_TRIPLE_QUOTED}|"(?:[^"\\\n]+|\\.)*+"|'(?:[^'\\\n]+|\\.)*+')"""
_COMMENT = re.compile(rf"{_STRING}|\n[ \t]*+(?:#[^\n]*)?(?=\n)|[ \t]*+#[^\n]*", re.DOTALL)
_DOCSTRING = re.compile(rf"(?:\A|(?<=:))\n *r?(?:{_TRIPLE_QUOTED})(?=\n)|{_STRING}", re.DOTALL)


def without_comments(source: str) -> str:
    """Return `source` with no comments, docstrings or blank lines. The result is for hashing, and may not run."""
    return _DOCSTRING.sub(r"\g<string>", _COMMENT.sub(r"\g<string>", f"\n{source}\n"))


def source_digest(files: Iterable[Path]) -> str:
    """Return a SHA-256, in hexadecimal, of the names and the code of `files`, in the order given."""
    digest = hashlib.sha256()
    for file in files:
        code = without_comments(file.read_text(encoding="utf-8", errors="backslashreplace"))
        digest.update(f"{file.name}\0{code}\0".encode())
    return digest.hexdigest()
