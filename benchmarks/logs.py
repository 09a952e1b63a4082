"""Diagnosing logged episodes and grading on them, beside loading the same file."""

import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from beds.diagnosis import diagnose
from benchmarks.harness import Timing, daedalus, median_seconds, run_measured
from benchmarks.serving import EXAMPLE

CANDIDATES, DIMENSIONS = 63, 192
LOAD = "import sys, numpy; dict(numpy.load(sys.argv[1]))"


def timings(yardstick: Path) -> Iterator[Timing]:
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "log.npz")
        for episodes in (200, 2000, 20_000):
            _write_log(file, episodes)
            size = f"{episodes:,} × {CANDIDATES} × {DIMENSIONS}"
            loading, _ = run_measured(sys.executable, "-c", LOAD, file)
            timing = partial(Timing, beside="Python loading the file", its_seconds=loading)
            command = partial(daedalus, DAEDALUS_DATA=scratch)
            taken, peak = command("diagnose", file)
            yield timing(f"`daedalus diagnose`, {size}", taken, megabytes=peak)
            if episodes > 2000:  # over a bed's limit
                break
            yield timing("The same from Python", median_seconds(partial(diagnose, file), 3))
            taken, peak = command("bed", "add", "mine", file, "--replace")
            yield timing(f"`daedalus bed add`, {size}", taken, megabytes=peak)
            for occasion in ("The first `daedalus grade` on it", "The next"):
                yield timing(occasion, command("grade", EXAMPLE, "--bed", "mine")[0])


def _write_log(file: Path, episodes: int) -> None:
    normal = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    goal, predicted, realised = normal((episodes, DIMENSIONS)), *normal((2, episodes, CANDIDATES, DIMENSIONS))
    realised += predicted + 2 * normal((episodes, 1, DIMENSIONS))
    np.savez(file, predicted=predicted, realised=realised, goal=goal)
