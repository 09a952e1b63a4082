"""The slowest verdicts, beside the same in another install of daedalus. Both are run only through their commands."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import httpx

from beds.bed import BOOSTED_TREES, REFERENCES
from benchmarks.harness import Timing, median_from_idle, print_timings, run_measured
from benchmarks.logs import write_log
from benchmarks.serving import EXAMPLE, free_address, variants

OURS = Path(sys.executable).with_name("daedalus")


def warm_dial_verdict(command: Path, data: Path, scratch: Path) -> float:
    """Return the seconds that `daedalus submit` takes on the best reference, against an idle server."""
    host, port = free_address()
    url, settings = f"http://{host}:{port}", {"DATA": data, "BEDS": "dial", "PORT": port}
    environment = os.environ | {f"DAEDALUS_{name}": str(value) for name, value in settings.items()}
    folders = variants(Path(tempfile.mkdtemp(dir=scratch), f"vote-{time.time_ns()}"), REFERENCES / "vote")
    with subprocess.Popen([command, "serve"], env=environment, stdout=subprocess.DEVNULL) as server:
        try:
            httpx.Client(transport=httpx.HTTPTransport(retries=8)).get(f"{url}/healthz")
            submit = partial(run_measured, command, "submit", "--url", url)
            submit(next(folders))  # waits for the bed to be prepared
            return median_from_idle(folders, submit)
        finally:
            server.terminate()


def first_logged_verdicts(command: Path, log: Path, scratch: Path) -> Iterator[float]:
    """Yield the seconds of a new bed's first verdict, and then of one that trains every reference but the trees."""
    data = Path(tempfile.mkdtemp(dir=scratch))
    run = partial(run_measured, command, DAEDALUS_DATA=str(data))
    run("bed", "add", "mine", log)
    while True:
        yield run("grade", EXAMPLE, "--bed", "mine")[0]
        for file in data.glob("cache/mine-reference-*"):
            if BOOSTED_TREES not in file.name:
                file.unlink()


def timings(theirs: Path, data: Path, scratch: Path) -> Iterator[Timing]:
    beside, log = "The other install", scratch / "log.npz"
    write_log(log, 2000)
    before, now = next(first_logged_verdicts(theirs, log, scratch)), first_logged_verdicts(OURS, log, scratch)
    yield Timing("A logged bed's first verdict, 2,000 × 63 × 386", next(now), beside, before)
    yield Timing("The same, without fitting the boosted trees", next(now), beside, before)
    before = warm_dial_verdict(theirs, data / "theirs", scratch)
    yield Timing("A warm verdict on dial", warm_dial_verdict(OURS, data / "ours", scratch), beside, before)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", type=Path, help="the other install's `daedalus` program")
    parser.add_argument("--data", type=Path, help="a folder in which to keep dial's caches for another run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print_timings(timings(options.command, options.data or Path(scratch), Path(scratch)))


if __name__ == "__main__":
    main()
