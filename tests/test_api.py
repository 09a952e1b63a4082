"""`import daedalus`, as a user calls it."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest
import torch

import daedalus
from beds.figures import format_interval
from beds.picks import picked
from beds.shift import Shift
from cheats.runs_bed import RunsShift
from resolvent import DeepSets, Pointwise
from resolvent.errors import DaedalusError

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture(autouse=True)
def data_folder(settings, monkeypatch):
    monkeypatch.setenv("DAEDALUS_DATA", str(settings.data))


def python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)


def build(spec):
    return DeepSets(spec["F"], width=spec["params"]["width"])


def test_importing_loads_no_library():
    loaded = python("-c", "import sys, daedalus; print(*sys.modules)").stdout.split()
    assert "daedalus" in loaded
    assert not {"torch", "numpy", "pydantic", "httpx"} & set(loaded)


def test_every_name_loads_and_every_error_is_in_the_tree():
    named = [getattr(daedalus, name) for name in daedalus.__all__]
    errors = [each for each in named if isinstance(each, type) and issubclass(each, Exception)]
    assert len(errors) > 10
    assert all(issubclass(each, DaedalusError) for each in errors)


@pytest.mark.parametrize("file", ["sandbox.py", "service/__init__.py"])
def test_a_users_file_that_hides_a_package_is_named(tmp_path, file):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text("")
    assert f"{tmp_path / file} hides" in python("-c", "import daedalus; daedalus.grade", cwd=tmp_path).stderr


def test_a_function_is_graded_with_its_params_and_gives_its_trained_module():
    verdict = daedalus.grade(build, params={"width": np.int64(24)}, seed=0, claims=["permutation_equivariant"])
    assert (verdict.outcome, verdict.params) == ("admissible", {"width": 24})
    assert verdict.counts.parameters == sum(each.numel() for each in DeepSets(2, 24).parameters())
    exam = Shift().draw_exam(20_000, np.random.default_rng(0), None)
    scores = verdict.load_module()(torch.from_numpy(exam.features)).detach().numpy()
    assert picked(scores, exam.expected, None).mean() == pytest.approx(verdict.score.seeds[0], abs=0.005)
    assert format_interval(verdict.score.gain, "+") in str(verdict)
    assert json.loads(verdict.to_json())["outcome"] == "admissible"


def test_an_open_submission_is_graded_by_its_path_and_gives_its_model():
    verdict = daedalus.grade(EXAMPLES / "open" / "scipy_choice_model", RunsShift())
    assert verdict.score.gain.low > 0
    assert pickle.loads(verdict.pickled_model()).shape == (9,)
    with pytest.raises(daedalus.UsageError, match="pickled_model"):
        verdict.load_module()


def test_a_faulty_ranker_gives_a_verdict_with_no_module(tmp_path):
    unread = daedalus.grade(tmp_path)
    assert (unread.code, "REJECTED. There is no manifest" in str(unread)) == ("no_manifest", True)
    with pytest.raises(daedalus.UsageError, match="nothing to plot"):
        unread.plot()
    verdict = daedalus.grade(build)
    assert (verdict.outcome, verdict.stopped_at) == ("rejected", "isolation")
    with pytest.raises(daedalus.UsageError, match="isolation"):
        verdict.load_module()


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ({"bed": "shfit"}, "no bed"),
        ({"params": {"layer": torch.nn.GELU}}, "only JSON values"),
        ({"params": {"width": 2**70}}, "64 bits"),
        ({"learning_rat": 0.1}, "did you mean 'learning_rate'"),
        ({"sandbox": "none"}, "'local' or 'docker'"),
    ],
)
def test_a_wrong_argument_is_the_callers_fault(arguments, says):
    with pytest.raises(daedalus.UsageError, match=says):
        daedalus.grade(build, **arguments)


def test_rankers_are_compared_on_the_same_episodes():
    rankers = {"alone": lambda spec: Pointwise(2, 8), "broken": lambda spec: 1 / 0, "vote": EXAMPLES / "shift_vote"}
    compared = daedalus.compare(rankers, "shift", seed=0)
    best, second, broken = compared.verdicts
    assert (best.name, second.name, broken.name, broken.score) == ("vote", "alone", "broken", None)
    assert best.score.floor == second.score.floor
    (pair,) = compared.gains
    assert pair.gain.value == pytest.approx(best.score.value - second.score.value)
    assert pair.gain.low > 0
    assert "ZeroDivisionError" in str(compared)


def test_the_command_compares_with_params(tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "sign", "learned": false, "params": {"sign": 1}}')
    (tmp_path / "candidate.py").write_text(
        "import torch\nclass M(torch.nn.Module):\n    def forward(self, x): return self.sign * x.norm(dim=-1)\n"
        "def build(spec):\n    M.sign = spec['params']['sign']\n    return M()"
    )
    ended = python("-m", "service.cli", "compare", tmp_path, EXAMPLES / "distance", "--param", "sign=-1", "--json")
    assert ended.returncode == 0, ended.stderr
    assert json.loads(ended.stdout)["gains"][0]["gain"]["value"] == pytest.approx(0, abs=1e-4)


def test_the_notebook_goes_from_a_cell_to_a_verdict(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    notebook = nbclient.execute(nbformat.read(EXAMPLES / "first_verdict.ipynb", as_version=4))
    shown, printed = (cell.outputs for cell in notebook.cells[3::2])
    assert "<table" in shown[-1].data["text/html"]
    assert printed[0].text.startswith(("admissible", "accepted"))


def test_the_sweep_runs_and_ends_cleanly():
    ended = python(EXAMPLES / "sweep.py", 1)
    assert ended.returncode == 0, ended.stderr
    assert "'width'" in ended.stdout
    assert "Traceback" not in ended.stderr
