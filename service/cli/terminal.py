"""Printing. Results go to stdout and all else to stderr, always as plain text with no markup or control sequence."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from beds.escaping import escape
from service.activity import Step

MAX_WIDTH = 110
BAR_WIDTH = 30
LOGGED_PERCENT = 25  # off a terminal, a step gets a line each time that it has come this much further


def line(text: str, style: str = "") -> Text:
    """Return `text` on one line, with its control characters escaped."""
    return Text(escape(text), style=style)


def lines(text: str, style: str = "") -> Text:
    return Text("\n").join(line(each.expandtabs(), style) for each in text.replace("\r\n", "\n").split("\n"))


def indented(part: RenderableType) -> RenderableType:
    return Padding(part, (0, 0, 0, 2), expand=False)


def columns(*rows: tuple[RenderableType, ...], headings: tuple[str, ...] = ()) -> Table:
    """Return the rows as a table. Nothing is cut short: on a narrow screen, cells are folded."""
    table = Table.grid(padding=(0, 2))
    for _ in headings or rows[0]:
        table.add_column(overflow="fold")
    if headings:
        table.add_row(*(line(heading, "bold") for heading in headings))
    for row in rows:
        table.add_row(*(line(cell) if isinstance(cell, str) else cell for cell in row))
    return table


def show(*parts: RenderableType) -> None:
    console = _console(stderr=False)
    with console.capture() as captured:
        for part in parts:
            console.print(part)
    write("\n".join(each.rstrip() for each in captured.get().splitlines()))


def show_json(content: object) -> None:
    write(json.dumps(content, indent=2))  # pure ASCII, so it is harmless too


def write(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"  # a StringIO has none
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:  # a reader such as `head` has seen enough, which must not change the exit status
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def note(text: str, style: str = "") -> None:
    _console(stderr=True).print(lines(text, style), soft_wrap=True)


@contextmanager
def progress(activity: str) -> Iterator[Callable[[str | None], None]]:
    """Yield a function that shows the current activity: beside a spinner on a terminal, and else as one line each."""
    console = _console(stderr=True)
    spinner = console.status("", spinner="line" if console.options.ascii_only else "dots")
    latest, logged = None, None

    def report(activity: str | None) -> None:
        nonlocal latest, logged
        if activity and activity != latest:
            latest = activity
            step = Step.of(activity)
            if console.is_interactive:
                spinner.update(line(activity) if step.percent is None else _with_bar(step.text, step.percent))
            elif (step.text, (step.percent or 0) // LOGGED_PERCENT) != logged:
                logged = step.text, (step.percent or 0) // LOGGED_PERCENT
                console.print(line(f"{activity} ..."), soft_wrap=True)

    report(activity)
    with spinner if console.is_interactive else nullcontext():
        yield report


def _with_bar(text: str, percent: int) -> RenderableType:
    return columns((text, ProgressBar(completed=percent, width=BAR_WIDTH), f"{percent}%"))


def _console(stderr: bool) -> Console:
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    console.width = min(console.width, MAX_WIDTH) if console.is_terminal or "COLUMNS" in os.environ else MAX_WIDTH
    return console
