"""Numba's cache on disk must never stop a bed from loading, nor keep old code running."""

import importlib
import sys

import numba
import pytest

CALLER = """
from beds.kernels import compiled
from middle import OFFSET, middle

@compiled()
def outer(x):
    return middle(x) + OFFSET
"""
MIDDLE = """
from beds.kernels import compiled
from inner import OFFSET, inner

@compiled()
def middle(x):
    return inner(x)
"""
INNER = """
from beds.kernels import compiled

OFFSET = {offset}

@compiled()
def inner(x):
    return {factor} * x
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports the three modules afresh, as a new process would, after writing the innermost."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "middle.py").write_text(MIDDLE)

    def forget():
        for name in ("caller", "middle", "inner"):
            sys.modules.pop(name, None)

    def loaded(factor, offset):
        forget()
        (tmp_path / "inner.py").write_text(INNER.format(factor=factor, offset=offset))
        return importlib.import_module("caller").outer

    yield loaded
    forget()


def test_a_kernel_is_cached_until_something_that_it_imports_changes(load):
    assert load(2, 0)(1) == 2
    assert (unchanged := load(2, 0))(1) == 2
    assert sum(unchanged.stats.cache_hits.values()) == 1
    assert load(30, 0)(1) == 30
    assert load(30, 400)(1) == 430


def test_a_kernel_runs_where_no_cache_can_be_written(load, tmp_path, monkeypatch):
    (blocked := tmp_path / "__pycache__").touch()  # a file in the folder's place stops root too
    monkeypatch.setenv("XDG_CACHE_HOME", str(blocked))
    monkeypatch.setenv("HOME", str(blocked))
    assert (kernel := load(2, 0))(1) == 2
    assert kernel.stats.cache_path is None
