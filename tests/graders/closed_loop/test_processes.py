"""Playing in several processes, and resuming a stopped run."""

import os
import subprocess
import sys
import threading
from collections import Counter
from dataclasses import dataclass

import joblib
import numpy as np
import pytest
import torch
from distributed import Client
from sklearn.tree import DecisionTreeRegressor

import daedalus
from daedalus import TaskError, UsageError
from graders.closed_loop.playing.fingerprint import fingerprint
from resolvent.fitted import FittedReranker, Network
from resolvent.trees import Trees
from tests.graders.closed_loop import toys
from tests.graders.closed_loop.toys import pick, true_cost

TASK = """
from pathlib import Path
from tests.graders.closed_loop.toys import pick

def episode(seed, reranker):
    here = Path(__file__).parent
    if (here / "stop").exists() and len((here / "played").read_text().split()) >= int((here / "stop").read_text()):
        raise KeyboardInterrupt
    with (here / "played").open("a") as file:
        print(seed, file=file)
    return pick(seed, reranker)
"""


@pytest.fixture(autouse=True)
def runs(tmp_path_factory, monkeypatch):
    """One data folder for this file, since a change in the environment starts new workers."""
    monkeypatch.setenv("DAEDALUS_DATA", str(tmp_path_factory.getbasetemp() / "processes"))
    return tmp_path_factory.getbasetemp() / "processes" / "runs"


def trial(task, jobs=1, **options):
    os.environ["PYTEST_CURRENT_TEST"] = "processes"  # likewise
    return daedalus.trial(task, {"true": true_cost}, 40, jobs=jobs, progress=False, **options)


def test_results_do_not_depend_on_the_number_of_processes(monkeypatch):
    assert trial(pick, jobs=2) == trial(pick)
    one, two = (daedalus.improve(pick, 100, 60, jobs=jobs, progress=False) for jobs in (1, 2))
    assert one.improved
    assert (one.to_json(), one.reranker.to_bytes()) == (two.to_json(), two.reranker.to_bytes())
    before = trial(pick)
    monkeypatch.setattr(toys, "SUCCESS", -2.0)  # set after the import, which a worker would not see by importing
    assert trial(pick, jobs=2) == trial(pick) != before


def test_one_job_plays_in_the_callers_process_and_leaves_its_threads_as_they_were():
    def task(seed, reranker):
        return pick(seed, reranker) | {"success": os.getpid() == caller}

    caller, threads = os.getpid(), torch.get_num_threads()
    assert [trial(task, jobs).plain["success"].value for jobs in (1, 2)] == [1, 0]
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda: 1 / 0, r"(?s)seed 7, with the plain planner.*ZeroDivisionError"),
        (lambda: threading.Event().wait(), r"seed 7, .* seems to hang"),
        (lambda: os._exit(1), r"seeds? .*Its process died"),
    ],
)
def test_a_workers_failure_gives_the_seed_and_cause(fault, message):
    def task(seed, reranker):
        return fault() if seed == 7 and type(reranker.arm) is daedalus.Reranker else pick(seed, reranker)

    with pytest.raises(TaskError, match=message):
        trial(task, jobs=2, timeout=2)


def test_a_worker_whose_parent_is_gone_exits():
    code = "from graders.closed_loop.playing.calls import start_worker, time; start_worker(-1, ''); time.sleep(60)"
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert (ended.returncode, ended.stderr) == (1, b"")


def test_a_task_that_cannot_be_pickled_is_told_what_to_do():
    lock = threading.Lock()
    with pytest.raises(TaskError, match=r"cannot be sent.*jobs=1"):
        trial(lambda seed, reranker: lock and pick(seed, reranker), jobs=2)


@pytest.mark.slow
def test_a_dask_cluster_takes_the_episodes():
    def task(seed, reranker):
        return pick(seed, reranker) | {"success": "distributed.worker" in sys.modules and os.getpid() != caller}

    caller = os.getpid()
    cluster = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with Client(**cluster), joblib.parallel_config(backend="dask"):
        result = trial(task, jobs=None)
    assert result.plain["success"].value == 1
    assert result.arms["true"].cost == trial(pick).arms["true"].cost


@pytest.fixture
def stopped(tmp_path, monkeypatch):
    """Gives a function that starts a run and interrupts it, and returns the task's file and the note on the error."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def stop(run, after):
        for name, text in (("task.py", TASK), ("played", ""), ("stop", str(after))):
            (tmp_path / name).write_text(text)
        with pytest.raises(KeyboardInterrupt) as caught:
            run(tmp_path / "task.py")
        (tmp_path / "stop").unlink()
        return tmp_path / "task.py", caught.value.__notes__[0]

    return stop


def plays(task):
    return Counter((task.parent / "played").read_text().split())


def test_a_stopped_trial_plays_no_episode_again_and_leaves_nothing_behind(stopped):
    task, note = stopped(trial, after=33)
    assert "The 33 finished episodes are kept" in note
    journal = note.rpartition("set resume to ")[2]
    with open(journal, "ab") as file:
        file.write(b"\x40" + bytes(20))  # the start of a record that was cut off
    assert trial(task) == trial(pick)
    assert set(plays(task).values()) == {2}
    assert not os.path.exists(journal)


def test_after_kill_9_only_the_episode_under_way_is_played_again(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    task, journal = tmp_path / "task.py", tmp_path / "journal"
    task.write_text(TASK.replace("raise KeyboardInterrupt", "import os; os.kill(os.getpid(), 9)"))
    for name, text in (("played", ""), ("stop", "33")):
        (tmp_path / name).write_text(text)
    code = "import sys, daedalus; daedalus.trial(sys.argv[1], episodes=40, jobs=1, resume=sys.argv[2])"
    assert subprocess.run([sys.executable, "-c", code, task, journal], capture_output=True).returncode == -9
    (tmp_path / "stop").unlink()
    trial(task, resume=journal)
    assert set(plays(task).values()) == {2}


@pytest.mark.parametrize("after", [70, 150])
def test_a_stopped_improve_ends_as_one_that_was_never_stopped(stopped, after):
    def improve(task):
        return daedalus.improve(task, 100, 60, jobs=1, progress=False)

    task, _ = stopped(improve, after)
    resumed = improve(task)
    assert plays(task).total() == resumed.episodes + 2 * 60
    assert resumed.to_json() == improve(pick).to_json()


@pytest.mark.parametrize(("is_named", "total"), [(False, 33 + 80), (True, 80)])
def test_an_edited_task_starts_afresh_unless_its_episodes_are_named(stopped, is_named, total):
    task, note = stopped(trial, after=33)
    task.write_text(TASK + "MENDED = True\n")
    trial(task, resume=note.rpartition("set resume to ")[2] if is_named else None)
    assert plays(task).total() == total


def by_tree(sign):
    ends = np.random.default_rng(0).normal(size=(200, 2))
    tree = DecisionTreeRegressor(random_state=0).fit(ends, sign * ends.sum(1))
    return lambda predicted, base_costs: tree.predict(predicted)


def by_fitted_reranker(sign):
    line = Network("linear", 4)
    line.load_state_dict({"line.weight": -sign * torch.tensor([[1.0, 1, 0, 0]])})
    no_trees = Trees.weighted_sum([])
    return FittedReranker(["x", "y"], True, False, {}, no_trees, [(1.0, line)], torch.zeros(4), torch.ones(4))


@dataclass(slots=True)
class BySlot:
    sign: int

    def __call__(self, predicted, base_costs):
        return self.sign * predicted.sum(-1)


@pytest.mark.parametrize("make", [by_tree, by_fitted_reranker, BySlot])
def test_an_arm_that_is_fitted_again_does_not_inherit_its_namesakes_episodes(make, tmp_path):
    def gain(sign):
        result = daedalus.trial(pick, {"mine": make(sign)}, 40, jobs=1, progress=False, resume=tmp_path / "played")
        return result.arms["mine"].cost.gain.value, (tmp_path / "played").stat().st_size

    good, bad, good_again = map(gain, (1, -1, 1))
    assert bad[0] < 0 < good[0]
    assert good_again == (good[0], bad[1])  # nothing more was played


def test_resume_overwrites_no_other_file(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(UsageError, match="not a file of played episodes"):
        trial(pick, resume=tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine"


def test_a_fingerprint_follows_settings_and_weights_and_not_addresses():
    def task(bias, settings):
        model = torch.nn.Linear(1, 1)
        model.load_state_dict({"weight": torch.ones(1, 1), "bias": torch.tensor([bias])})
        lock = threading.Lock()
        return lambda seed, reranker: (model, settings, lock)

    prints = [fingerprint(task(*each)) for each in ((0.0, {"h": 5}), (0.0, {"h": 5}), (1.0, {"h": 5}), (0.0, {"h": 6}))]
    assert prints[0] == prints[1]
    assert len(set(prints)) == 3
