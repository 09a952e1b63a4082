"""Commands beside a bare start of Python, and routes and pages beside the cheapest route."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import httpx

from benchmarks.harness import Timing, daedalus, median_seconds
from benchmarks.serving import EXAMPLE, fill_store, running_service
from service.client import Client

STORED = (1_000, 10_000)


def timings(yardstick: Path) -> Iterator[Timing]:
    bare = median_seconds(lambda: subprocess.run([sys.executable, "-c", "pass"], check=True))
    with running_service() as (settings, url, _), Client(url) as client, httpx.Client(base_url=url) as http:
        real = client.wait(client.submit(EXAMPLE).id)
        while client.health().running or client.health().queued:  # the leader is graded again
            client.verdict(real.id)
        commands = {
            "--help": lambda: daedalus("--help"),
            "init": lambda: daedalus("init", tempfile.mkdtemp(dir=settings.data)),
            "submit --no-wait": lambda: daedalus("submit", EXAMPLE, "--no-wait", "--url", url),
            "beds": lambda: daedalus("beds"),
            "doctor": lambda: daedalus("doctor"),
        }
        for name, run in commands.items():
            yield Timing(f"`daedalus {name}`", median_seconds(run), "`python -c pass`", bare)

        def get(path: str, accept: str = "application/json") -> float:
            return median_seconds(lambda: http.get(path, headers={"accept": accept}).raise_for_status(), 30)

        timing = partial(Timing, beside="`GET /healthz`", its_seconds=get("/healthz"))
        yield timing("`GET /beds`", get("/beds"))
        yield timing("`GET /verdict`", get(f"/verdict/{real.id}"))
        yield timing("Its page", get(f"/verdict/{real.id}", "text/html"))
        for before, stored in zip((0, *STORED), STORED, strict=False):
            fill_store(settings, real, stored - before, ["local", *(f"owner-{n}" for n in range(stored // 500 - 1))])
            for path in ("/submissions", "/leaderboard/shift"):
                yield timing(f"`GET {path}`, {stored:,} verdicts of {stored // 500} owners", get(path))
                yield timing("Its page", get(path, "text/html"))
