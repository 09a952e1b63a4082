import ast
from pathlib import Path

import pytest

from resolvent._source import source_digest, without_comments

ROOT = Path(__file__).parent.parent
SOURCE = '''"""A module."""

def f(x):  # why
    """What it does."""
    # how
    return g("# text", 'it"s #', x,
        """an

argument"""
    )
'''


def digest_of(tmp_path, source):
    (file := tmp_path / "module.py").write_text(source)
    return source_digest([file])


@pytest.mark.parametrize(
    ("old", "new"),
    [("A module", "Ours"), ("  # why", ""), ("# how", "# it's\n\n    # so"), ('    """What it does."""\n', "")],
)
def test_comments_and_docstrings_do_not_count(tmp_path, old, new):
    assert digest_of(tmp_path, SOURCE.replace(old, new)) == digest_of(tmp_path, SOURCE)


@pytest.mark.parametrize(("old", "new"), [("# text", "# other"), (", x,", ", 1,"), ("an\n\n", "an\n"), ("g(", "h(")])
def test_code_and_strings_count(tmp_path, old, new):
    assert digest_of(tmp_path, SOURCE.replace(old, new)) != digest_of(tmp_path, SOURCE)


def test_in_our_own_source_every_name_and_constant_outside_a_docstring_is_kept():
    files = [file for package in ("beds", "graders", "resolvent", "sandbox") for file in (ROOT / package).rglob("*.py")]
    assert files
    for file in files:
        source = file.read_text()
        kept, lines = without_comments(source), source.encode().split(b"\n")
        nodes = list(ast.walk(ast.parse(source)))
        skipped = {id(part) for node in nodes if isinstance(node, ast.JoinedStr) for part in ast.walk(node)}
        skipped |= {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Name | ast.Constant) and id(node) not in skipped:
                end = node.end_col_offset if node.end_lineno == node.lineno else node.col_offset + 8
                assert lines[node.lineno - 1][node.col_offset : end].decode(errors="ignore") in kept, (
                    file,
                    node.lineno,
                )
