"""What every benchmark shares: the yardstick's folder, a timer, a memory gauge and a table."""

import argparse
import importlib
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from types import ModuleType

import psutil
from rich import box
from rich.console import Console
from rich.table import Table


@dataclass(frozen=True)
class Timing:
    what: str
    seconds: float
    beside: str
    its_seconds: float
    megabytes: float | None = None

    @property
    def row(self) -> tuple[str, ...]:
        is_faster = self.seconds < self.its_seconds
        ratio = self.its_seconds / self.seconds if is_faster else self.seconds / self.its_seconds
        compared = f"{figure(ratio)}× {'faster' if is_faster else 'as long'}"
        memory = f"{self.megabytes:,.0f}" if self.megabytes else ""
        return self.what, _duration(self.seconds), self.beside, _duration(self.its_seconds), compared, memory


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _duration(seconds: float) -> str:
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{figure(seconds / size)} {unit}"


def parser(description: str | None) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--yardstick", type=Path, default="../shared/yardstick", help="folder of the plain versions")
    return options


def load_yardstick(folder: Path, module: str) -> ModuleType:
    if not (folder / f"{module}.py").is_file():
        sys.exit(f"{folder} holds no {module}.py. Name the yardstick's folder with --yardstick.")
    sys.dont_write_bytecode = True
    sys.path.append(str(folder))
    return importlib.import_module(module)


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def median_seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The median time of `work`, after one call to warm it."""
    work()
    return statistics.median(seconds(work) for _ in range(repeats))


def median_from_idle(folders: Iterator[Path], grade: Callable[[Path], object], repeats: int = 3) -> float:
    """The median time of `grade` on the next few folders, each time from an idle machine."""
    times = []
    for folder in islice(folders, repeats):
        wait_until_idle()
        times.append(seconds(partial(grade, folder)))
    return statistics.median(times)


def wait_until_idle() -> None:
    deadline = time.monotonic() + 90
    while psutil.cpu_percent(1.1) > 15 and time.monotonic() < deadline:  # a worker looks for jobs once a second
        pass


def run_measured(*command: object, **environment: str) -> tuple[float, float]:
    """Its seconds, and the peak MB of its own process. It may exit with 1, as a rejection does."""
    began, peak = time.perf_counter(), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(list(map(str, command)), env=os.environ | environment, **quiet) as process:
        watched = psutil.Process(process.pid)
        while True:  # the kernel's own figure would start from this process's peak
            with suppress(subprocess.TimeoutExpired):
                _, said = process.communicate(timeout=0.02)
                break
            with suppress(psutil.Error):
                peak = max(peak, watched.memory_info().rss)
    if process.returncode not in (0, 1):
        sys.exit(said.decode())
    return time.perf_counter() - began, peak / 1e6


def daedalus(*arguments: object, **environment: str) -> tuple[float, float]:
    return run_measured(sys.executable, "-m", "service.cli", *arguments, **environment)


def megabytes(pids: list[int]) -> tuple[float, float]:
    """Of these processes, and of their children. It is the proportional set size, as forks share most pages."""
    own, children = [], []
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            own.append(psutil.Process(pid))
            children += own[-1].children(recursive=True)
    return sum(map(_bytes_held, own)) / 1e6, sum(map(_bytes_held, children)) / 1e6


def _bytes_held(process: psutil.Process) -> int:
    with suppress(psutil.NoSuchProcess):
        try:
            return process.memory_full_info().pss
        except psutil.AccessDenied:  # a confined process hides its pages; this overcounts
            return process.memory_info().rss
    return 0


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*columns, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*map(str, row))
    Console(width=200, markup=False).print(table)


def print_timings(timings: Iterable[Timing]) -> None:
    print_table(["What", "Time", "Beside", "Its time", "Ratio", "Peak MB"], [timing.row for timing in timings])
