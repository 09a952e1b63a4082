"""A real server under load: verdicts an hour, memory, and how fast it answers with many verdicts stored.

The store is filled with copies of one real verdict. Then each waiting client submits a variant of examples/deepsets
and follows it as `daedalus submit` does. Throughput is measured first, and then latency, while grading goes on.
DAEDALUS_SANDBOX chooses the sandbox.
"""

import argparse
import json
import random
import shutil
import signal
import statistics
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

import httpx
from sqlalchemy import insert

from benchmarks.harness import megabytes, print_table, seconds
from benchmarks.serving import SPAWN, running_service
from graders.verdict import Verdict
from service import admin
from service.client import Client, Unreachable
from service.schemas import Submission
from service.settings import Settings
from service.store import board, queue
from service.store.database import Database
from service.store.tables import Job, Report, Standing

EXAMPLE = Path(__file__).parent.parent / "examples" / "deepsets"
OWNERS = [f"owner-{number}" for number in range(20)]
PROBE_PAUSE = 0.02
BATCH = 5000


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--stored", type=int, default=100_000, help="verdicts in the store")
    options.add_argument("--waiting", type=int, default=200, help="clients that wait for a verdict")
    options.add_argument("--seconds", type=float, default=600, help="for throughput and memory")
    options.add_argument("--probe-seconds", type=float, default=60, help="for latency")
    options.add_argument("--database-url", help="an empty PostgreSQL database, in place of SQLite")
    options.add_argument("--broker-url", help="Redis, to grade in a Celery worker")
    given = options.parse_args()

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the store, most of a gigabyte, is removed
    with running_service(given.database_url, given.broker_url) as (settings, url, processes):
        tokens = [admin.create_token(settings, owner) for owner in OWNERS]
        watcher = Client(url, tokens[0])
        stored = _fill(settings, watcher.wait(watcher.submit(EXAMPLE).id), given.stored)
        finished: list[Submission] = []
        for number in range(given.waiting):
            arguments = (Client(url, tokens[number % len(tokens)]), settings.data / f"client-{number}", finished)
            threading.Thread(target=_keep_submitting, args=arguments, daemon=True).start()
            time.sleep(0.02)
        rows = _throughput(finished, processes, given.seconds)
        with ProcessPoolExecutor(1, SPAWN) as apart:  # or it would time this process's other threads too
            rows += apart.submit(_latency, url, tokens[0], stored, given.probe_seconds).result()
        health = watcher.health()
        rows.append(("Stored verdicts, and unfinished jobs", f"{len(stored):,}, {health.queued + health.running}"))
    print_table(["Measure", "Result"], rows)


def _fill(settings: Settings, real: Submission, total: int) -> list[str]:
    """Every copy is an entry, which is the hardest case for the leaderboard. None of them would lead."""
    verdict, moment = Verdict.model_validate(real.model_dump()), time.time()
    job = Job(**real.model_dump(include={"id", "owner", "bed", "state", "outcome"}), kind="grade", candidate="")
    job.bed_digest, job.submitted_at, job.finished_at = real.provenance.bed, moment, moment
    job_row, report = job.model_dump(exclude={"number"}), verdict.model_dump_json()
    standing = board.standing_for(job, verdict, False, moment).model_dump()
    entry, ids = json.loads(standing["entry"]), [queue.new_id() for _ in range(total)]
    with Database(settings) as database:
        for start in range(0, total, BATCH):
            rows: dict[type, list[dict]] = {Job: [], Report: [], Standing: []}
            for id in ids[start : start + BATCH]:
                own, closure = {"id": id, "owner": random.choice(OWNERS)}, random.uniform(0.1, 0.9)
                shown = json.dumps(entry | own | {"score": entry["score"] | {"closure": closure}})
                keys = {"owner": own["owner"], "candidate": id}
                rows[Job].append(job_row | keys | {"id": id})
                rows[Report].append({"job": id, "content": report})
                rows[Standing].append(standing | keys | {"submission": id, "merit": closure, "entry": shown})
            with database.writing() as session:
                for table, batch in rows.items():
                    session.connection().execute(insert(table), batch)
        with database.writing() as session:
            for owner in OWNERS:
                board.choose_shown(session, real.provenance.bed, True, owner)
    return ids


def _keep_submitting(client: Client, folder: Path, finished: list[Submission]) -> None:
    shutil.copytree(EXAMPLE, folder)
    manifest = json.loads((folder / "manifest.json").read_text())
    with suppress(Unreachable, FileNotFoundError):  # the benchmark is over
        for number in count():
            (folder / "manifest.json").write_text(json.dumps(manifest | {"name": f"{folder.name}-{number}"}))
            finished.append(client.wait(client.submit(folder).id, on_progress=lambda submission: None))


def _throughput(finished: list[Submission], processes: list[int], duration: float) -> list[tuple[str, str]]:
    """Second draws for the leaderboard take their time, and are not counted as verdicts."""
    first, memory, deadline = len(finished), [], time.monotonic() + duration
    while time.monotonic() < deadline:
        memory.append(megabytes(processes))
        time.sleep(min(2.3, duration / 8))
    ended = sorted(each.finished_at.timestamp() for each in finished[first:] if each.score)
    rate = 3600 * (len(ended) - 1) / (ended[-1] - ended[0]) if len(ended) > 1 else 0
    quarters = [memory[len(memory) * part // 4 : len(memory) * (part + 1) // 4] or memory for part in range(4)]

    def by_quarter(column: int) -> str:
        return ", ".join(f"{statistics.median(sample[column] for sample in quarter):.0f}" for quarter in quarters)

    return [
        ("Verdicts an hour", f"{rate:.0f} (from {len(ended)} verdicts in {duration:g} s)"),
        ("Verdicts with no score", str(sum(each.score is None for each in finished))),
        ("MB of the service's own processes, by quarter", by_quarter(0)),
        ("MB of their children, by quarter", by_quarter(1)),
    ]


def _latency(url: str, token: str, stored: list[str], duration: float) -> list[tuple[str, str]]:
    paths = {
        "GET /verdict": lambda: f"/verdict/{random.choice(stored)}",
        "GET /leaderboard": lambda: "/leaderboard/shift",
    }
    times: dict[str, list[float]] = {name: [] for name in paths}
    deadline = time.monotonic() + duration
    with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=60) as http:
        while time.monotonic() < deadline:
            for name, path in paths.items():
                times[name].append(1000 * seconds(lambda path=path: http.get(path()).raise_for_status()))
                time.sleep(PROBE_PAUSE)
    cuts = {name: statistics.quantiles(taken, n=100, method="inclusive") for name, taken in times.items()}
    return [
        (f"{name}, ms", f"p50 {cuts[name][49]:.1f}, p99 {cuts[name][98]:.1f}, most {max(taken):.1f} (of {len(taken)})")
        for name, taken in times.items()
    ]


if __name__ == "__main__":
    main()
