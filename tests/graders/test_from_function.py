"""A `build` function becomes source files that stand alone."""

import importlib
import math
import sys
from dataclasses import dataclass

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import save
from torch import float64, nn
from torch.nn.functional import gelu

from graders.intake.from_function import source_of
from graders.trained_module import load_module
from resolvent import DeepSets
from resolvent.errors import UsageError

WIDTHS, FAR, WIDE, UNUSED = (4, 3), math.inf, float64, torch.zeros(3)
SPEC = {"F": 2}


@dataclass
class Options:
    scale: float = 2.0


def squash(x, limit=FAR):
    return F.silu(gelu(x)).clamp(max=limit)


class Base(nn.Module):
    def sibling(self):
        return Ranker  # defined later, and a subclass of this


class Ranker(Base):
    def __init__(self, features):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(features, width) for width in WIDTHS)
        self.noise = torch.randn(())  # not in the state_dict

    def forward(self, x):
        return sum(squash(layer(x)).to(WIDE).sum(-1) for layer in self.layers) * Options().scale + self.noise


def build(spec):
    return Ranker(spec["F"])


def closure(width):
    class Wider(DeepSets):
        def __init__(self, spec):
            super().__init__(spec["F"], width=width)

    return lambda spec: Wider(spec)


_, SECOND = (lambda spec: DeepSets(spec["F"], 4)), (lambda spec: DeepSets(spec["F"], 8))


def assert_same_module(function):
    """The module from the written source alone scores as the function's own does."""
    torch.manual_seed(7)
    own, x = function(SPEC), torch.randn(3, 4, 2)
    source = source_of(function)
    rebuilt = load_module(source, SPEC, save(own.state_dict()), seed=7)
    assert type(rebuilt) is not type(own) or type(own) is DeepSets
    assert torch.equal(rebuilt(x), own(x))


@pytest.mark.parametrize("function", [build, closure(5), SECOND])
def test_the_source_builds_the_same_module(function):
    assert_same_module(function)


def test_only_what_is_used_is_taken():
    (source,) = source_of(build).sources.values()
    assert b"UNUSED" not in source
    assert b"pytest" not in source


def test_the_users_other_modules_are_taken_whole(tmp_path, monkeypatch):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "__init__.py").write_text("")
    (tmp_path / "mine" / "sizes.py").write_text("WIDTH = 6")
    (tmp_path / "mine" / "heads.py").write_text(
        "import resolvent\nfrom . import sizes\ndef head(features): return resolvent.DeepSets(features, sizes.WIDTH)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    head = importlib.import_module("mine.heads").head
    found = source_of(lambda spec: head(spec["F"])).sources
    for name in ("mine", "mine.heads", "mine.sizes"):
        del sys.modules[name]
    assert found.keys() == {"candidate.py", "mine/__init__.py", "mine/heads.py", "mine/sizes.py"}


@pytest.mark.parametrize(
    ("file", "script"),
    [
        ("candidate.py", "from candidate import head\nbuild = lambda spec: head(spec['F'])"),
        ("mine/heads.py", "import mine.heads\nbuild = lambda spec: mine.heads.head(spec['F'])"),
        ("mine.py", "from __future__ import annotations\nimport mine\ndef build(spec: Later): return mine.head(2)"),
    ],
)
def test_the_usual_ways_of_importing_ones_own_code_work(file, script, tmp_path, monkeypatch):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text("from resolvent import DeepSets\ndef head(features): return DeepSets(features)")
    (tmp_path / "script.py").write_text(script)
    with monkeypatch.context() as patched:
        patched.syspath_prepend(tmp_path)
        source = source_of(importlib.import_module("script").build)
    for name in ("script", "candidate", "mine", "mine.heads"):
        sys.modules.pop(name, None)
    assert type(load_module(source, SPEC, save(DeepSets(2).state_dict()))) is DeepSets


def test_data_from_outside_is_refused_by_name():
    with pytest.raises(UsageError, match="`UNUSED`, a Tensor"):
        source_of(lambda spec: DeepSets(len(UNUSED)))


def test_a_module_in_place_of_its_builder_is_refused_with_the_remedy():
    with pytest.raises(UsageError, match="lambda spec"):
        source_of(DeepSets(2))
