"""A verdict on shift through each interface, beside the published protocol."""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

import docker

from beds.shift import Shift
from benchmarks.harness import Timing, daedalus, load_yardstick, median_from_idle, megabytes, seconds, wait_until_idle
from benchmarks.serving import EXAMPLE, running_service
from graders.doctor import examine
from graders.grader import Grader
from graders.intake.source import load_source
from graders.settings import GraderSettings
from sandbox.backends.docker import LABEL
from service.client import Client

WARMING_SECONDS = 6  # after a verdict, while the next one's sandboxes start
PUBLISHED_HEAD = "from plain_heads import DenseResolvent\n\nbuild = lambda spec: DenseResolvent(spec['F'])\n"
# Nothing was tuned on this one: torch's own layers, and nearly the whole budget.
LARGE_HEAD = """from torch import nn

def build(spec):
    layers = [nn.TransformerEncoderLayer(32, 4, 64, 0.0, batch_first=True, norm_first=True) for _ in range(2)]
    return nn.Sequential(nn.Linear(spec["F"], 32), *layers, nn.Linear(32, 1), nn.Flatten())
"""


def timings(yardstick: Path) -> Iterator[Timing]:
    heads = Path(str(load_yardstick(yardstick, "plain_heads").__file__))
    protocol = [sys.executable, str(yardstick / "plain_verdict.py")]
    published = seconds(lambda: subprocess.run(protocol, check=True, capture_output=True))
    timing = partial(Timing, beside="The published protocol", its_seconds=published)
    with tempfile.TemporaryDirectory() as scratch:
        empty = {"DAEDALUS_DATA": f"{scratch}/data", "NUMBA_CACHE_DIR": f"{scratch}/numba"}
        yield timing("The very first `daedalus grade`", daedalus("grade", EXAMPLE, **empty)[0])
        yield timing("Then `make demo`, on `chain`", daedalus("grade", EXAMPLE, "--bed", "chain", **empty)[0])
        usual, large = (_candidates(Path(scratch), heads, source) for source in (PUBLISHED_HEAD, LARGE_HEAD))
        with Grader(GraderSettings()) as grader:
            grader.warm(Shift())
            for what, folders in (("Verdict, library", usual), ("The same, on a 17,000-parameter transformer", large)):
                yield timing(what, median_from_idle(folders, lambda folder: grader.grade(load_source(folder), Shift())))
        for sandbox in working_sandboxes():
            os.environ["DAEDALUS_SANDBOX"] = sandbox
            with running_service() as (_, url, pids), Client(url) as client:
                post, submit = partial(_post, client), partial(daedalus, "submit", "--url", url)
                post(next(usual))
                taken, peak = median_from_idle(usual, post), _peak(client, usual, pids)
                yield timing(f"Verdict, POST to `done`, `{sandbox}`", taken, megabytes=peak)
                yield timing(f"Verdict, `daedalus submit`, `{sandbox}`", median_from_idle(usual, submit))
            for command in ("grade", "check"):
                taken = median_from_idle(usual, partial(daedalus, command))
                yield timing(f"`daedalus {command}` in a new process, `{sandbox}`", taken)
            del os.environ["DAEDALUS_SANDBOX"]


def working_sandboxes() -> list[str]:
    """Return the names of the sandboxes that work here."""
    return [name for name in ("local", "docker") if all(check.ok for check in examine(GraderSettings(sandbox=name)))]


def _candidates(scratch: Path, heads: Path, source: str) -> Iterator[Path]:
    """Each under a new name, or the server would hand back its first verdict."""
    for number in count():
        folder = Path(tempfile.mkdtemp(dir=scratch))
        (folder / heads.name).write_bytes(heads.read_bytes())
        (folder / "candidate.py").write_text(source)
        (folder / "manifest.json").write_text(json.dumps({"name": f"head-{number}"}))
        yield folder


def _post(client: Client, folder: Path) -> None:
    done = client.wait(client.submit(folder).id)
    if done.score is None:
        raise SystemExit(f"The candidate got no score: {done.reason}")


def _peak(client: Client, folders: Iterator[Path], pids: list[int]) -> float:
    """Apart from the timings, since reading a process's memory slows it."""
    wait_until_idle()
    id, peak, deadline = client.submit(next(folders)).id, 0.0, math.inf
    while time.monotonic() < deadline:
        peak = max(peak, sum(megabytes([*pids, *_containers()])))
        if client.verdict(id, wait=0.2).finished:
            deadline = min(deadline, time.monotonic() + WARMING_SECONDS)
    return peak


def _containers() -> list[int]:
    with suppress(docker.errors.DockerException):
        running = docker.from_env().containers.list(filters={"label": LABEL}, ignore_removed=True)
        return [pid for each in running if (pid := each.attrs["State"]["Pid"])]
    return []
