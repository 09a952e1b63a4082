"""What every benchmark shares: the yardstick's folder, a timer, a memory gauge and a table."""

import argparse
import importlib
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from types import ModuleType

import psutil
from rich import box
from rich.console import Console
from rich.table import Table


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
