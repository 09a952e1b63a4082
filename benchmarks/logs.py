"""Each command that takes a log, and its function in a warm process, beside Python loading the same file."""

import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import Timing, daedalus, median_seconds, run_measured, seconds
from benchmarks.serving import EXAMPLE
from daedalus import diagnose, evaluate, fit, read_log

CANDIDATES, DIMENSIONS = 63, 192
SIZES = (200, 2000, 20_000)  # the last is over a bed's limit, and `fit` would use only a sample of it
LOAD = "import sys, numpy; dict(numpy.load(sys.argv[1]))"


def timings(yardstick: Path) -> Iterator[Timing]:
    with tempfile.TemporaryDirectory() as scratch:
        file, command = Path(scratch, "log.npz"), partial(daedalus, DAEDALUS_DATA=scratch)
        for episodes in SIZES:
            write_log(file, episodes)
            size = f"{episodes:,} × {CANDIDATES} × {DIMENSIONS}"
            loading, _ = run_measured(sys.executable, "-c", LOAD, file)
            timing = partial(Timing, beside="Python loading the file", its_seconds=loading)
            commands = {"diagnose": [file], "evaluate": [file, "--scores", "mine"]}
            if episodes < SIZES[-1]:
                commands |= {"fit": [file], "bed add": ["mine", file, "--replace"]}
            for name, arguments in commands.items():
                taken, peak = command(*name.split(), *arguments)
                yield timing(f"`daedalus {name}`, {size}", taken, megabytes=peak)
            if episodes == SIZES[-1]:
                break
            for occasion in ("The first `daedalus grade` on that bed", "The next"):
                yield timing(occasion, command("grade", EXAMPLE, "--bed", "mine")[0])
            log = read_log(file, scores="mine")
            yield timing(f"`read_log`, {size}", median_seconds(partial(read_log, file), 3))
            yield timing("`evaluate` on its test side", median_seconds(partial(evaluate, log.test), 3))
            yield timing("`diagnose` on it", median_seconds(partial(diagnose, log), 1))
            yield timing("`fit` on its training side", seconds(partial(fit, log.train)))


def write_log(file: Path, episodes: int) -> None:
    normal = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    goal, predicted, realised = normal((episodes, DIMENSIONS)), *normal((2, episodes, CANDIDATES, DIMENSIONS))
    realised += predicted + 2 * normal((episodes, 1, DIMENSIONS))
    np.savez(file, predicted=predicted, realised=realised, goal=goal, mine=normal((episodes, CANDIDATES)))
