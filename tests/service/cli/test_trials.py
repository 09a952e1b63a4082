import json
import sys

import pytest
import torch
from safetensors.torch import save_file

from resolvent import load

TASK = """
import os
from tests.graders.closed_loop.toys import pick, true_cost
print("loaded")

def episode(seed, reranker):
    os.write(1, b"a solver's own chatter")
    return pick(seed, reranker)

def broken(seed, reranker):
    return pick(seed, reranker) if seed < 5 else {}[seed]
"""
SUBMISSION = """
from torch import nn

def build(spec):
    return nn.Sequential(nn.Linear(spec["F"], 1, bias=False), nn.Flatten())
"""


@pytest.fixture
def capsys(capfd):
    """The `daedalus` fixture then sees what is written below Python, too."""
    return capfd


@pytest.fixture(autouse=True)
def task(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "pick.py").write_text(TASK)


def test_the_task_that_init_writes_is_improved_and_its_reranker_wins_a_trial(daedalus, tmp_path):
    assert "daedalus improve task.py" in daedalus("init", "--task").out
    assert daedalus("init", "--task").status == 2
    ended = daedalus("improve", "task.py", "--episodes", 100, "--save", "new.safetensors", "--jobs", 1, "--json")
    assert (ended.status, ended.json["improved"]) == (0, True)
    assert {"before", "after", "gain"} <= ended.json["cost"].keys() & ended.json["success"].keys()
    assert "Round 2 of" in ended.err
    ended = daedalus("trial", "task.py", "new.safetensors", "--episodes", 50, "--jobs", 1, "--plot", "gains.svg")
    assert 'The arm "new" is surely better in cost' in ended.out
    assert (tmp_path / "gains.svg").exists()
    ended = daedalus("record", "task.py", "log.npz", "--decisions", 50, "--episodes", 20, "--jobs", 1, "--json")
    assert (ended.json["decisions"], ended.json["candidates"]) == (50, 32)


def test_a_reranker_is_not_lost_for_want_of_save(daedalus, tmp_path):
    ended = daedalus("improve", "pick.py", "--episodes", 100, "--jobs", 1)
    (saved,) = (tmp_path / "data" / "rerankers").iterdir()
    assert str(saved) in ended.err
    assert load(saved).feature_names == ["state_0", "state_1"]


def test_arms_of_each_kind_are_named_and_stdout_holds_only_the_result(daedalus, tmp_path):
    (tmp_path / "net").mkdir()
    (tmp_path / "net" / "candidate.py").write_text(SUBMISSION)
    (tmp_path / "net" / "manifest.json").write_text(json.dumps({"name": "net"}))
    save_file({"0.weight": torch.tensor([[-1.0, -1, 0, 0]])}, tmp_path / "trained.safetensors")
    arms = ("pick.py:true_cost", "again=pick.py:true_cost", "net:trained.safetensors")
    ended = daedalus("trial", "pick.py", *arms, "--episodes", 40, "--jobs", 1, "--json")
    assert list(ended.json["arms"]) == ["true_cost", "again", "net"]
    assert ended.json["arms"]["net"] == ended.json["arms"]["true_cost"]
    assert ended.err.count("loaded") == 1
    latex = daedalus("trial", "pick.py", arms[0], "--episodes", 40, "--jobs", 1, "--format", "latex").out
    assert latex.startswith(r"\begin{tabular}")
    assert latex.endswith("\\end{tabular}\n")


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (["trial", "pick.py:broken"], ["seed 5", "KeyError: 5", "The 5 finished episodes are kept"]),
        (["trial", "pick.py:absent"], ["no function 'absent'"]),
        (["trial", "pick.py", "."], ["FOLDER:WEIGHTS"]),
        (["trial", "pick.py", "pick.py:true_cost", "pick.py:true_cost"], ["given twice"]),
        (["trial", "pick.py", "--plot", "gains.doc"], [".png"]),
        (["improve", "pick.py", "--save", "nowhere/new.safetensors"], ["cannot be written"]),
        (["improve", "absent.py"], ["cannot be read"]),
    ],
)
def test_a_wrong_call_or_a_failed_task_exits_with_2_and_the_cause(daedalus, call, said):
    ended = daedalus(*call, "--jobs", 1)
    assert (ended.status, ended.out) == (2, "")
    assert [part for part in said if part not in ended.err] == []
