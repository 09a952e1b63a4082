"""A real server under load: verdicts an hour, memory, and how fast it answers with many verdicts stored.

The store is filled with copies of one real verdict. Then each waiting client submits a variant of examples/deepsets
and follows it as `daedalus submit` does. Throughput is measured first, and then latency, while grading goes on.
DAEDALUS_SANDBOX chooses the sandbox.
"""

import argparse
import random
import signal
import statistics
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx

from benchmarks.harness import megabytes, print_table, seconds
from benchmarks.serving import EXAMPLE, SPAWN, fill_store, running_service, variants
from service import admin
from service.client import Client, Unreachable
from service.schemas import Submission

OWNERS = [f"owner-{number}" for number in range(20)]
PROBE_PAUSE = 0.02


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--stored", type=int, default=100_000, help="verdicts in the store")
    options.add_argument("--waiting", type=int, default=200, help="clients that wait for a verdict")
    options.add_argument("--seconds", type=float, default=600, help="for throughput and memory")
    options.add_argument("--probe-seconds", type=float, default=60, help="for latency")
    options.add_argument("--database-url", help="an empty PostgreSQL database, in place of SQLite")
    options.add_argument("--broker-url", help="Redis, to grade in a Celery worker")
    options.add_argument("--workers", type=int, default=1, help="how many, with --broker-url")
    given = options.parse_args()

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the store, most of a gigabyte, is removed
    with running_service(given.database_url, given.broker_url, given.workers) as (settings, url, processes):
        tokens = [admin.create_token(settings, owner) for owner in OWNERS]
        watcher = Client(url, tokens[0])
        stored = fill_store(settings, watcher.wait(watcher.submit(EXAMPLE).id), given.stored, OWNERS)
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


def _keep_submitting(client: Client, folder: Path, finished: list[Submission]) -> None:
    with suppress(Unreachable, FileNotFoundError):  # the benchmark is over
        for variant in variants(folder):
            finished.append(client.wait(client.submit(variant).id, on_progress=lambda submission: None))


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
