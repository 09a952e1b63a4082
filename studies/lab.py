"""Where a study runs, and its store of finished cells. A cell is one measurement, and is never made twice."""

import io
import multiprocessing
import platform
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, fields, is_dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike

from beds.bed import Bed
from beds.cache import Cache

Setting = TypeVar("Setting")
Cell = dict[str, np.ndarray]  # what a measurement returned, with "seconds" and "hardware"
Measure = Callable[[Setting, "Lab"], Mapping[str, ArrayLike]]


@dataclass(frozen=True)
class Lab:
    folder: Path
    quick: bool = False
    device: str = "cpu"
    jobs: int = 1
    used: list[tuple[str, float]] = field(default_factory=list)  # the hardware and seconds of each cell given out

    @property
    def cache(self) -> Cache:
        """For episodes and predictors, which are large and can be made again."""
        return Cache(self.folder / "data")

    def cell(self, measure: Measure[Setting], setting: Setting) -> Cell:
        return self.cells(measure, [setting])[0]

    def cells(self, measure: Measure[Setting], settings: Iterable[Setting]) -> list[Cell]:
        """`measure(setting, lab)` for each setting, from the store if it is there.

        A cell is stored under its function's name and its setting. So `measure` is a module's own function, and the
        setting holds every size, seed and recipe that it uses: it must not read `lab.quick`.
        """
        settings, finish = list(settings), partial(self._finish, measure)
        if self.jobs == 1 or len(settings) == 1:
            files = list(map(finish, settings))
        else:
            with ProcessPoolExecutor(self.jobs, multiprocessing.get_context("spawn")) as pool:
                files = list(pool.map(finish, settings))
        cells = [dict(np.load(io.BytesIO(file.read_bytes()))) for file in files]
        self.used.extend((str(cell["hardware"]), float(cell["seconds"])) for cell in cells)
        return cells

    def provenance(self) -> str:
        counts, seconds = Counter(hardware for hardware, _ in self.used), sum(taken for _, taken in self.used)
        places = ", ".join(f"{count} on {hardware}" for hardware, count in counts.items())
        return f"{'Quick' if self.quick else 'Full'} size. Cells: {places}. They took {seconds:,.0f} s in all."

    def _finish(self, measure: Measure[Setting], setting: Setting) -> Path:
        name = f"{measure.__module__.rpartition('.')[2]}.{measure.__name__}"

        def make() -> bytes:
            print(f"measuring {name}: {setting}"[:200], file=sys.stderr, flush=True)
            threads, began, file = torch.get_num_threads(), time.perf_counter(), io.BytesIO()
            torch.set_num_threads(1)  # these models are too small to gain from more; `jobs` uses the other cores
            try:
                found: dict[str, Any] = dict(measure(setting, self))
            finally:
                torch.set_num_threads(threads)
            np.savez(file, **found, seconds=time.perf_counter() - began, hardware=_hardware(self.device))
            return file.getvalue()

        return Cache(self.folder / "cells").file(name, describe(setting), make)


def describe(setting: object) -> object:
    """All that defines a setting, in values whose `repr` is the same in every process."""
    if isinstance(setting, Bed):
        return type(setting).__name__, setting.digest
    if is_dataclass(setting):
        return type(setting).__name__, [(each.name, describe(getattr(setting, each.name))) for each in fields(setting)]
    if isinstance(setting, tuple | list):
        return [describe(each) for each in setting]
    if isinstance(setting, dict):
        return describe(sorted(setting.items()))
    if isinstance(setting, partial):
        return describe((setting.func, setting.args, setting.keywords))
    if isinstance(setting, type):
        return setting.__name__
    if setting is None or isinstance(setting, str | int | float):
        return setting
    raise TypeError(f"A cell's setting cannot hold a {type(setting).__name__}, which may differ from run to run.")


def _hardware(device: str) -> str:
    if torch.device(device).type == "cuda":
        return torch.cuda.get_device_name(device)
    listing = Path("/proc/cpuinfo")
    names = [line for line in listing.read_text().splitlines() if "model name" in line] if listing.exists() else []
    return names[0].partition(":")[2].strip() if names else platform.machine()
