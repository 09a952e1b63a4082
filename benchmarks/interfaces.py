"""Commands beside a bare start of Python, routes and pages beside the cheapest route, and uploads beside the disk."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

import httpx

from benchmarks.harness import Timing, median_seconds, seconds
from benchmarks.serving import EXAMPLE, fill_store, running_service
from graders.intake.archive import MAX_ARCHIVE_BYTES, pack_files
from service.client import Client
from service.schemas import Submission
from service.settings import Settings

STORED = (1_000, 10_000)
WEIGHTS_MIB = (5, 49)  # the most that a submission may carry is 50
REPEATS = 3

_numbers = count()


def timings(yardstick: Path) -> Iterator[Timing]:
    with running_service() as (settings, url, _), Client(url) as client, httpx.Client(base_url=url) as http:
        real = client.wait(client.submit(EXAMPLE).id)
        while client.health().running or client.health().queued:  # the leader is graded again
            client.verdict(real.id, wait=0.1)
        yield from _commands(settings, url)
        yield from _delays(client)
        yield from _uploads(client, settings.data)
        yield from _routes(http, settings, real)


def _commands(settings: Settings, url: str) -> Iterator[Timing]:
    def run(*arguments: object) -> None:
        environment = os.environ | {"DAEDALUS_DATA": str(settings.data), "DAEDALUS_URL": url}
        subprocess.run([sys.executable, *map(str, arguments)], env=environment, check=True, capture_output=True)

    def command(*arguments: object) -> None:
        run("-m", "service.cli", *arguments)

    runs = {
        "import daedalus": partial(run, "-c", "import daedalus"),
        "daedalus --help": partial(command, "--help"),
        "daedalus init": lambda: command("init", tempfile.mkdtemp(dir=settings.data)),
        "daedalus submit": partial(command, "submit", EXAMPLE),  # it has been graded, so this is all overhead
        **{
            f"daedalus {words}": partial(command, *words.split())
            for words in ("beds", "token list", "worker --health", "prune", "doctor")
        },
        "daedalus check": partial(command, "check", EXAMPLE),
    }
    bare = median_seconds(partial(run, "-c", "pass"))
    for name, each in runs.items():
        yield Timing(f"`{name}`", statistics.median(seconds(each) for _ in range(REPEATS)), "`python -c pass`", bare)


def _delays(client: Client) -> Iterator[Timing]:
    """The time that the service adds before a job's start and after its end."""
    before, after = [], []
    for _ in range(REPEATS + 2):
        time.sleep(0.5)  # for the worker to fall idle
        sent = time.time()
        ended = client.wait(client.submit(_archive("raise SystemExit")).id)
        after.append(time.time() - ended.finished_at.timestamp())
        before.append(ended.started_at.timestamp() - sent)
    timing = partial(Timing, beside="`Client.health`", its_seconds=median_seconds(client.health, 30))
    yield timing("From `POST /submit` to the job's start", statistics.median(before))
    yield timing("From the job's end to its waiting client", statistics.median(after))


def _uploads(client: Client, data: Path) -> Iterator[Timing]:
    def write(file: Path, content: bytes) -> None:
        with file.open("wb") as opened:
            opened.write(content)
            os.fsync(opened.fileno())

    blocker = client.submit(_archive("import time; time.sleep(600)")).id  # so that none of them is graded
    for size in WEIGHTS_MIB:
        folder, uploads, writes = Path(tempfile.mkdtemp(dir=data)), [], []
        (folder / "manifest.json").write_text('{"name": "heavy", "kind": "open"}')
        (folder / "candidate.py").touch()
        for _ in range(REPEATS):
            writes.append(seconds(partial(write, folder / "weights.bin", os.urandom(size << 20))))
            uploads.append(seconds(partial(client.submit, folder)))
            client.delete(next(client.submissions()).id)
        what = f"`Client.submit` of a folder with {size} MiB of weights"
        yield Timing(what, statistics.median(uploads), "Writing them to disk", statistics.median(writes))
    largest = _archive("", {".git/pack": os.urandom(MAX_ARCHIVE_BYTES - (1 << 20))})
    upload, disk = (seconds(partial(each, largest)) for each in (client.submit, partial(write, data / "largest")))
    yield Timing(f"`POST /submit` of {len(largest) >> 20} MiB, nearly all ignored", upload, "Writing it to disk", disk)
    for id in (next(client.submissions()).id, blocker):
        client.delete(id)


def _routes(http: httpx.Client, settings: Settings, real: Submission) -> Iterator[Timing]:
    def get(path: str, accept: str = "application/json") -> None:
        http.get(path, headers={"accept": accept}).raise_for_status()

    def warm(path: str, accept: str = "application/json") -> float:
        return median_seconds(partial(get, path, accept), 15)

    timing = partial(Timing, beside="`GET /healthz`", its_seconds=warm("/healthz"))
    yield timing("The server's first page", seconds(partial(get, "/", "text/html")))
    for name, path in (("/beds", "/beds"), ("/verdict", f"/verdict/{real.id}")):
        yield timing(f"`GET {name}`", warm(path))
        yield timing("Its page", warm(path, "text/html"))
    for before, stored in zip((0, *STORED), STORED, strict=False):
        fill_store(settings, real, stored - before, ["local", *(f"owner-{n}" for n in range(stored // 500 - 1))])
        size = f"{stored:,} verdicts of {stored // 500} owners"
        for path in ("/submissions", "/leaderboard/shift"):
            yield timing(f"`GET {path}`, {size}", warm(path))
            yield timing("Its page", warm(path, "text/html"))
        yield timing(f"`GET /metrics`, {size}", warm("/metrics"))


def _archive(source: str, others: dict[str, bytes] | None = None) -> bytes:
    manifest = json.dumps({"name": f"ranker {next(_numbers)}"})
    return pack_files({"manifest.json": manifest.encode(), "candidate.py": source.encode(), **(others or {})})
