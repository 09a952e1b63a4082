"""Commands that really grade. They are few, as a verdict takes seconds."""

import json
import runpy
import subprocess
import sys

import pytest
import safetensors.torch

from service.cli.commands.replaying import differences
from tests.service.rigs import Daemon


@pytest.fixture(scope="module")
def starter(tmp_path_factory, prepared_data):
    """What `init` writes, graded by a command in a process of its own."""
    folder = tmp_path_factory.mktemp("starter")
    command = [sys.executable, "-m", "service.cli"]
    subprocess.run([*command, "init"], cwd=folder, check=True)
    options = ["--json", "--seed", "first try", "--save", "weights", "--data", prepared_data]
    ended = subprocess.run([*command, "grade", "my-ranker", *options], cwd=folder, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    (folder / "verdict.json").write_text(ended.stdout)
    (folder / "progress").write_text(ended.stderr)
    return folder


@pytest.fixture(autouse=True)
def _prepared(daedalus, prepared_data, monkeypatch):
    monkeypatch.setenv("DAEDALUS_DATA", str(prepared_data))


def test_the_starter_is_admissible_with_the_seed_that_was_asked_for(starter):
    verdict = json.loads((starter / "verdict.json").read_text())
    assert verdict["outcome"] in ("admissible", "accepted")
    assert verdict["provenance"]["seed"] == "first try"
    assert "stage 12 of 12: pool" in (starter / "progress").read_text()


def test_saved_weights_load_into_the_authors_module(starter):
    module = runpy.run_path(starter / "my-ranker" / "candidate.py")["build"]({"F": 2})
    loaded = module.load_state_dict(safetensors.torch.load_file(starter / "weights"), strict=False)
    assert (loaded.missing_keys, loaded.unexpected_keys) == ([], [])


def test_replay_repeats_a_verdict_exactly_even_as_powershell_saves_it(daedalus, starter, tmp_path):
    text = (starter / "verdict.json").read_text()
    (tmp_path / "verdict.json").write_text(text, encoding="utf-16", newline="\r\n")
    ended = daedalus("replay", "verdict.json", starter / "my-ranker")
    assert ended.status == 0
    assert f"REPEATS  Every figure is exactly the same: {json.loads(text)['outcome']}" in ended.out


def test_replay_of_another_candidate_names_the_digest_that_differs(daedalus, starter, candidate):
    ended = daedalus("replay", starter / "verdict.json", candidate())
    assert ended.status == 1
    assert ended.out.splitlines()[-1] == "DIFFERS  What changed: the submission's source or manifest."


def test_replay_sees_a_change_in_the_last_bit():
    before, after = ({"score": {"value": 0.3, "seeds": [0.1, last]}} for last in (0.3, 0.1 + 0.2))
    assert differences(before, after) == {"score.seeds.1": {"before": 0.3, "after": 0.1 + 0.2}}


def test_check_stops_after_budget(daedalus, starter):
    ended = daedalus("check", starter / "my-ranker", "--json")
    assert (ended.status, ended.json["outcome"], ended.json["score"]) == (0, None, None)
    assert [stage["name"] for stage in ended.json["stages"]] == ["intake", "isolation", "seal", "budget"]


def test_a_crash_is_rejected_with_its_log_and_saves_no_weights(daedalus, candidate, tmp_path):
    ended = daedalus("grade", candidate("print('so far \\x1b[2J')\nraise ValueError('oh no')"), "--save", "weights")
    assert ended.status == 1
    assert all(text in ended.out for text in ("REJECTED", "oh no", r"so far \x1b[2J"))
    assert not (tmp_path / "weights").exists()


def test_an_unknown_bed_is_the_callers_mistake_or_the_manifests(daedalus, candidate):
    assert daedalus("grade", candidate(), "--bed", "shfit").status == 2
    ended = daedalus("grade", candidate(bed="shfit"), "--json")
    assert (ended.status, ended.json["code"]) == (1, "unknown_bed")


@pytest.mark.parametrize("command", [["grade", "candidate"], ["doctor"]])
def test_without_a_sandbox_the_fault_is_ours_and_is_named(daedalus, candidate, monkeypatch, tmp_path, command):
    candidate()
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
    ended = daedalus(*command, "--sandbox", "docker")
    assert ended.status == 3
    assert "Docker cannot be reached" in ended.out + ended.err


def test_doctor_passes_where_grading_works(daedalus):
    ended = daedalus("doctor", "--json")
    assert ended.status == 0
    assert {"sandbox", "files", "network"} <= {check["name"] for check in ended.json if check["ok"]}


def test_a_servers_verdict_is_printed_saved_and_replayed_by_its_id(daedalus, starter, prepared_data, tmp_path):
    server = Daemon("server", "serve", tmp_path / "log", data=prepared_data, port=0, beds="shift")
    try:
        url = server.await_event("listening")["url"]
        sent = daedalus("submit", starter / "my-ranker", "--url", url, "--save", "weights", "--json")
        replayed = daedalus("replay", sent.json["id"], "--url", url, "--json")
    finally:
        server.kill()
    assert (sent.status, sent.json["state"]) == (0, "done")
    assert safetensors.torch.load_file(tmp_path / "weights")
    assert (replayed.status, replayed.json["repeats"], replayed.json["provenance"]) == (0, True, {})
    assert replayed.json["verdict"]["score"] == sent.json["score"]
