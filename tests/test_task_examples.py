"""The example tasks, at a small size, against the real gym-pusht, pytorch-mppi and stable-worldmodel."""

import sys
from pathlib import Path

import pytest

import daedalus
from graders.closed_loop.task import load_task

TASKS = Path(__file__).parents[1] / "examples" / "tasks"
NEEDS_GYM_PUSHT = pytest.mark.skipif(sys.version_info >= (3, 15), reason="gym-pusht does not install on Python 3.15")


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("DAEDALUS_DATA", str(tmp_path))
    monkeypatch.syspath_prepend(TASKS)


def test_the_pendulum_under_mppi_is_improved():
    result = daedalus.improve(TASKS / "pendulum_mppi.py", 100, 30, jobs=1)
    assert result.improved
    assert result.warnings == []


@pytest.mark.parametrize("name", [pytest.param("pusht.py", marks=NEEDS_GYM_PUSHT), "lewm_solver.py"])
def test_the_planner_works_obeys_its_seed_and_follows_a_reranker(name):
    task = load_task(TASKS / name)
    backwards = daedalus.trial(task, {"backwards": lambda predicted, base_costs: -base_costs}, 12, jobs=1)
    assert backwards.arms["backwards"].cost.gain.high < 0
    learned = daedalus.improve(task, 20, 20, jobs=1)
    assert learned.cost.after != learned.cost.before
    assert backwards.warnings == learned.warnings == []
