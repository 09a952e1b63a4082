"""One verdict for the yardstick's DenseResolvent head, beside the published protocol."""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import docker
import psutil

from benchmarks.harness import load_yardstick, megabytes, parser, print_table, seconds
from benchmarks.serving import running_service
from sandbox.docker import LABEL
from service.client import Client

WARMING_SECONDS = 6  # after a verdict, while the next one's sandboxes start
CANDIDATE = "from plain_heads import DenseResolvent\n\nbuild = lambda spec: DenseResolvent(spec['F'])\n"


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--sandboxes", nargs="+", default=["local", "docker"])
    options.add_argument("--repeats", type=int, default=5)
    given = options.parse_args()
    heads = Path(str(load_yardstick(given.yardstick, "plain_heads").__file__))

    published = seconds(lambda: _run(str(given.yardstick / "plain_verdict.py")))
    rows = [("The published protocol", f"{published:.1f}", "1", "")]
    with tempfile.TemporaryDirectory() as scratch:
        folders = _candidates(Path(scratch), heads)
        for sandbox in given.sandboxes:
            os.environ["DAEDALUS_SANDBOX"] = sandbox
            warm, memory = _on_a_server(folders, given.repeats)
            cold = statistics.median(
                seconds(lambda: _run("-m", "service.cli", "grade", str(next(folders)))) for _ in range(3)
            )
            rows += [
                (f"POST to `done`, warm server, {sandbox}", f"{warm:.2f}", f"{published / warm:.1f}", f"{memory:.0f}"),
                (f"`daedalus grade`, new process, {sandbox}", f"{cold:.2f}", f"{published / cold:.1f}", ""),
            ]
    print_table(["Verdict", "Seconds", "Times faster", "Peak MB"], rows)


def _run(*arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def _candidates(scratch: Path, heads: Path) -> Iterator[Path]:
    """Each under a new name, or the server would hand back its first verdict."""
    for number in range(1000):
        (folder := scratch / str(number)).mkdir()
        (folder / heads.name).write_bytes(heads.read_bytes())
        (folder / "candidate.py").write_text(CANDIDATE)
        (folder / "manifest.json").write_text(json.dumps({"name": f"dense-{number}"}))
        yield folder


def _on_a_server(folders: Iterator[Path], repeats: int) -> tuple[float, float]:
    with running_service() as (_, url, pids), Client(url) as client:

        def verdict() -> float:
            folder = next(folders)
            _wait_until_idle(client)
            began = time.perf_counter()
            done = client.wait(client.submit(folder).id)
            if done.score is None:
                raise SystemExit(f"The candidate got no score: {done.reason}")
            return time.perf_counter() - began

        verdict()
        median = statistics.median(verdict() for _ in range(repeats))
        # Apart from the timings, since reading a process's memory slows it.
        _wait_until_idle(client)
        id, peak, deadline = client.submit(next(folders)).id, 0.0, math.inf
        while time.monotonic() < deadline:
            peak = max(peak, sum(megabytes([*pids, *_containers()])))
            if client.verdict(id, wait=0.2).finished:
                deadline = min(deadline, time.monotonic() + WARMING_SECONDS)
        return median, peak


def _wait_until_idle(client: Client) -> None:
    while client.health().running or psutil.cpu_percent(0.5) > 15:
        time.sleep(0.1)


def _containers() -> list[int]:
    if os.environ["DAEDALUS_SANDBOX"] != "docker":
        return []
    running = docker.from_env().containers.list(filters={"label": LABEL}, ignore_removed=True)
    return [pid for each in running if (pid := each.attrs["State"]["Pid"])]


if __name__ == "__main__":
    main()
