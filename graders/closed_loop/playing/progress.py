"""Shows how many episodes have been played, on stderr: as a bar on a terminal, and elsewhere as an occasional line."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

SECONDS_BETWEEN_LINES = 15


@contextmanager
def show_progress(activity: str, done: int, seeds: int, arms: int, is_shown: bool) -> Iterator[Callable[[int], None]]:
    """Give a function to call with the number of episodes that have just finished."""
    total = seeds * arms
    console = Console(stderr=True, force_jupyter=False, markup=False, highlight=False, quiet=not is_shown)
    if is_shown and console.is_interactive:
        columns = (TextColumn(activity, markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
        with Progress(*columns, console=console, transient=True, redirect_stdout=False, refresh_per_second=2) as bar:
            row = bar.add_task(activity, total=total, completed=done)
            yield lambda count: bar.advance(row, count)
        return
    if done < total:
        shared = f", of {seeds:,} seeds in {arms} arms" if arms > 1 else ""
        console.print(f"{activity}: playing {total - done:,} episodes{shared}", soft_wrap=True)
    next_line = time.monotonic() + SECONDS_BETWEEN_LINES

    def advance(count: int) -> None:
        nonlocal done, next_line
        done += count
        if time.monotonic() >= next_line:
            next_line = time.monotonic() + SECONDS_BETWEEN_LINES
            console.print(f"{activity}: {done:,} of {total:,} episodes played", soft_wrap=True)

    yield advance
