import shutil

import numpy as np
import pytest

from tests.graders.closed_loop_beds import detour


@pytest.fixture
def task(tmp_path):
    return shutil.copy(detour.__file__, tmp_path / "mine.py")


def test_record_writes_a_log_that_makes_a_bed(daedalus, task):
    ended = daedalus("record", str(task), "log.npz", "--decisions", "400", "--episodes", "100", "--jobs", "1", "--json")
    assert ended.json == {"log": "log.npz", "decisions": 400, "candidates": 8, "features": 4, "groups": 200}
    assert np.load(task.with_name("log.npz"))["cost"].shape == (400, 8)
    assert daedalus("bed", "add", "recorded", "log.npz").status == 0


def test_a_task_becomes_a_bed_until_it_is_edited_or_removed(daedalus, task):
    added = daedalus("bed", "add", "mine", str(task), "--episodes", "200", "--objective", "cost", "--json")
    (summary,) = added.json
    assert (summary["objective"], summary["candidates"], summary["ceiling"]) == ("cost", 8, None)
    assert summary["true_simulator"] < summary["floor"] < summary["blind"]
    assert "trusted code" in added.err

    task.write_text(task.read_text() + "\n# edited\n")
    refused = daedalus("beds", "mine")
    assert (refused.status, "edited" in refused.err) == (2, True)
    assert daedalus("bed", "remove", "mine").status == 0
    assert "mine" not in [bed["name"] for bed in daedalus("beds", "--json").json]


def test_with_a_shared_database_the_bed_outlives_the_tasks_file(daedalus, task, tmp_path, monkeypatch):
    monkeypatch.setenv("DAEDALUS_DATABASE_URL", f"sqlite:///{tmp_path}/shared.db")
    (tmp_path / "notes.txt").touch()
    added = daedalus("bed", "add", "mine", "mine.py:episodes", "--episodes", "100", "--include", "notes.txt")
    assert (added.status, "Each worker gets a copy of mine.py, notes.txt" in added.err) == (0, True), added.err
    task.unlink()
    assert daedalus("beds", "mine").status == 0
    assert daedalus("bed", "remove", "mine").status == 0
    assert not list(tmp_path.glob("data/tasks/mine*"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.py"], "cannot be read"),
        (["absent.npz"], "absent.npz"),
        (["mine.py:absent"], "no function 'absent'"),
        (["mine.py", "--include", ".."], "cannot be included"),
        (["mine.py", "--column", "cost=miss"], "only for a log"),
    ],
)
def test_a_wrong_call_makes_no_bed(daedalus, task, arguments, cause):
    refused = daedalus("bed", "add", "mine", *arguments)
    assert (refused.status, cause in refused.err) == (2, True), refused.err


def test_a_task_that_cannot_simulate_makes_no_bed(daedalus, task):
    task.write_text(task.read_text().replace("realised=lambda ends=ends: ends + HIDDEN", ""))
    refused = daedalus("bed", "add", "mine", str(task))
    assert (refused.status, "realised" in refused.err) == (2, True)
    assert "mine" not in [bed["name"] for bed in daedalus("beds", "--json").json]
