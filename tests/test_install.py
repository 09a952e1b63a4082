"""Install from a wheel or a git URL, in a clean environment outside the checkout, for a user who is not root."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from service.client import Client
from tests.service.rigs import eventually, free_port
from tests.stack.deployment import live_workers

ROOT = Path(__file__).parent.parent
UV = [sys.executable, "-m", "uv", "--quiet"]
USER = "nobody" if os.geteuid() == 0 else None

pytestmark = pytest.mark.install


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory(prefix="daedalus install ") as name:
        os.chmod(name, 0o755)
        yield Path(name)


def wheel(folder):
    subprocess.run([*UV, "build", "--wheel", "--out-dir", folder, ROOT], check=True)
    return str(next(folder.glob("*.whl")))


def git_url(folder):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, pytest.param(git_url, marks=pytest.mark.slow)])
def test_a_new_user_can_init_grade_and_serve(source, folder):
    python = "/usr/bin/python3" if USER else sys.executable  # root's own Python may be closed to others
    subprocess.run([*UV, "venv", "--python", python, folder / "venv"], check=True)
    pinned = ["--constraint", ROOT / "constraints.txt"]
    subprocess.run([*UV, "pip", "install", "--python", folder / "venv", *pinned, source(folder)], check=True)
    (home := folder / "home").mkdir()
    if USER:
        shutil.chown(home, USER)
    environment = {"HOME": str(home), "PATH": f"{folder / 'venv' / 'bin'}:{os.defpath}"}
    as_user = {"user": USER, "cwd": home, "env": environment, "text": True}

    def daedalus(*arguments):
        ended = subprocess.run(["daedalus", *arguments], capture_output=True, **as_user)
        assert ended.returncode == 0, ended.stdout + ended.stderr
        return ended.stdout

    daedalus("init", "mine")
    daedalus("doctor")  # here `beds` and `graders` lie right beside torch
    assert json.loads(daedalus("grade", "mine", "--json"))["score"]["closure"] > 0.8
    assert "daedalus[push]" in subprocess.run(["daedalus", "beds", "push"], capture_output=True, **as_user).stderr

    daedalus("init", "--open", "trees")  # XGBoost is not installed, and only a submission that imports it misses it
    daedalus("check", "trees")
    (home / "trees" / "candidate.py").write_text("import xgboost")
    assert "daedalus[xgboost]" in subprocess.run(["daedalus", "check", "trees"], capture_output=True, **as_user).stdout

    export = "from pathlib import Path; from sandbox.image import write_context; write_context(Path.cwd())"
    (context := folder / "context").mkdir()
    subprocess.run([folder / "venv" / "bin" / "python", "-c", export], cwd=context, check=True)
    for name in ("Dockerfile", "constraints.txt", "sandbox/inside/process/relay.py"):  # for `daedalus build-image`
        assert (context / name).read_bytes() == (ROOT / name).read_bytes()

    url = f"http://localhost:{(port := free_port())}"
    with subprocess.Popen(["daedalus", "serve", "--port", str(port)], **as_user) as server:
        try:
            eventually(lambda: live_workers(url) or server.poll() is not None)
            assert json.loads(daedalus("submit", "mine", "--url", url, "--json"))["outcome"] != "rejected"
            with Client(url) as client:
                assert client.leaderboard("shift").entries[0].name == "mine"
            for page in ("/", "/static/style.css"):
                subprocess.run(["curl", "--fail", "--silent", "--output", os.devnull, url + page], check=True)
        finally:
            server.terminate()
