"""Commands and mistakes that need neither a sandbox nor a server."""

import json
import re
import subprocess
import sys
from importlib.metadata import version

import pytest

from beds.registry import BEDS
from graders.intake.source import load_source


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["grade", "nowhere"], "does not exist"),
        (["grade", "candidate/candidate.py"], "Name 'candidate', not one file"),
        (["grade", "candidate", "--sandbox", "none"], "'local'"),
        (["grade", "candidate", "--save", "no/such/folder.safetensors"], "cannot be written"),
        (["grade", "candidate", "--save", "candidate/manifest.json/w"], "cannot be written"),
        (["submit", "candidate", "--no-wait", "--save", "w"], "Leave out --no-wait"),
        (["beds", "shfit"], "The beds are: shift"),
        (["beds", "shift:sigma=big"], "sigma"),
        (["init", "new", "--bed", "shfit"], "The beds are: shift"),
        (["serve", "--port", "70000"], "--port is 70000"),
        (["worker"], "DAEDALUS_BROKER_URL"),
        (["regrade", "shfit"], "The beds are: shift"),
        (["token", "create", "two words"], "cannot name an owner"),
        (["token", "revoke", "nobody"], "No live token"),
        (["replay", "missing.json", "candidate"], "Cannot read missing.json"),
        (["replay", "candidate", "candidate"], "and then its folder or archive"),
        (["replay", "candidate/manifest.json", "candidate"], "is not a verdict"),
    ],
)
def test_a_wrong_call_exits_with_2_and_names_the_cause(daedalus, candidate, arguments, cause):
    candidate()
    ended = daedalus(*arguments)
    assert (ended.status, ended.out) == (2, "")
    assert cause in ended.err


def test_the_version_is_the_packages(daedalus):
    assert daedalus("--version").out == f"daedalus {version('daedalus')}\n"


def test_a_wrong_setting_is_named(daedalus, candidate, monkeypatch):
    monkeypatch.setenv("DAEDALUS_TRAINERS", "many")
    ended = daedalus("grade", candidate())
    assert ended.status == 2
    assert "DAEDALUS_TRAINERS is 'many'" in ended.err


@pytest.mark.parametrize("arguments", [["grade", "\x1b[2J"], ["\x1b[2J"], ["--\x1b[2J"], ["replay", "\x1b[2J[/x]"]])
def test_an_argument_is_echoed_as_text(daedalus, arguments):
    ended = daedalus(*arguments)
    assert ended.status == 2
    assert "\x1b" not in ended.err


def test_our_own_crash_never_looks_like_a_rejection(daedalus, candidate, monkeypatch):
    monkeypatch.setattr("graders.intake.source.read_source", lambda archive: 1 / 0)
    ended = daedalus("grade", candidate())
    assert ended.status == 3
    assert "ZeroDivisionError" in ended.err


@pytest.mark.parametrize("command", ["grade", "check"])
def test_a_candidate_that_intake_refuses_still_gets_a_verdict(daedalus, candidate, command):
    ended = daedalus(command, candidate(nmae="typo"), "--json")
    assert ended.status == 1
    assert (ended.json["outcome"], ended.json["stopped_at"]) == ("rejected", "intake")
    assert "did you mean 'name'" in ended.json["reason"]


def test_init_writes_a_candidate_named_after_its_folder(daedalus, tmp_path):
    ended = daedalus("init", "deep/größer net", "--bed", "planning_consequence_v1")
    manifest = load_source(tmp_path / "deep" / "größer net").manifest
    assert (ended.status, manifest.name, manifest.bed) == (0, "größer net", "shift-wide")
    assert "daedalus grade 'deep/größer net'" in ended.out


def test_init_writes_an_open_submission(daedalus, tmp_path):
    assert daedalus("init", "trees", "--open").status == 0
    source = load_source(tmp_path / "trees")
    assert source.manifest.is_open
    assert b"def fit(train" in source.sources["candidate.py"]
    assert daedalus("init", "--open", "--task").status == 2


def test_init_overwrites_nothing(daedalus, tmp_path):
    (tmp_path / "candidate.py").write_text("mine")
    assert daedalus("init", ".").status == 2
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("candidate.py", "mine")]


def test_beds_lists_every_bed_without_preparing_any(daedalus, tmp_path):
    assert [bed["name"] for bed in daedalus("beds", "--json").json] == list(BEDS)
    assert all(re.search(f"^{name} ", daedalus("beds").out, re.MULTILINE) for name in BEDS)
    assert not (tmp_path / "data").exists()


def test_a_named_bed_is_measured(daedalus):
    [bed] = daedalus("beds", "shift:sigma=3", "--json").json
    assert (bed["floor"], bed["ceiling"]) == pytest.approx((0.230, 0.369), abs=0.005)
    assert f"{bed['ceiling']:.4f}" in daedalus("beds", "shift:sigma=3").out


def test_tokens_are_made_listed_and_revoked(daedalus):
    secret = daedalus("token", "create", "ada").out.strip()
    daedalus("token", "create", "grace", "--operator")
    assert secret not in daedalus("token", "list").out
    assert "ada" in daedalus("token", "revoke", secret).out
    listed = daedalus("token", "list", "--json").json
    assert [(each["owner"], each["operator"], each["revoked_at"] is None) for each in listed] == [
        ("ada", False, False),
        ("grace", True, True),
    ]


def test_the_health_check_fails_where_no_worker_runs(daedalus):
    assert daedalus("worker", "--health").status == 3


@pytest.mark.parametrize("broken", [False, True], ids=["sent", "refused"])
def test_help_and_submit_load_no_numerical_or_server_code(site, candidate, broken):
    folder = candidate(**({"nmae": "typo"} if broken else {}))
    for arguments, status in (["--help"], 0), (["submit", folder, "--no-wait", "--url", site.url], int(broken)):
        command = [sys.executable, "-X", "importtime", "-m", "service.cli", *arguments]
        ended = subprocess.run(command, capture_output=True, text=True)
        modules = set(re.findall(r"^import time:.*\| +([\w.]+)", ended.stderr, re.MULTILINE))
        loaded = {name.partition(".")[0] for name in modules - {"beds", "beds.figures", "beds.escaping"}}
        assert (ended.returncode, "typer" in loaded) == (status, True)
        assert not loaded & {"torch", "numpy", "numba", "fastapi", "sqlalchemy", "celery", "docker", "beds", "sandbox"}


def test_a_verdict_that_was_never_graded_cannot_be_replayed(daedalus, candidate, tmp_path):
    (tmp_path / "verdict.json").write_text(json.dumps({"name": "trial", "bed": "shift", "outcome": "error"}))
    ended = daedalus("replay", "verdict.json", candidate())
    assert ended.status == 2
    assert "nothing can be replayed" in ended.err
