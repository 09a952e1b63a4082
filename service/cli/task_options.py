"""What the commands that play a user's task share: their options, and keeping its output apart from ours."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from service.cli.exits import ExitStatus

TaskFile = Annotated[str, Argument(help="A Python file that defines episode(seed, reranker), or FILE.py:FUNCTION.")]
Seed = Annotated[int, Option(help="Chooses the episodes' seeds. Another value gives an independent run.")]
Jobs = Annotated[int | None, Option(help="How many processes play. 1 plays in this one. Default: one for each core.")]
Timeout = Annotated[
    float | None, Option(help="The seconds after which an episode counts as hung. Default: from the earlier episodes.")
]
Resume = Annotated[
    Path | None,
    Option(dir_okay=False, help="Keep the played episodes in this file, and use them even if the task has changed."),
]


@contextmanager
def running_users_code() -> Iterator[None]:
    """Send all that the task and its workers print to stderr, so that stdout holds the result alone."""
    from service.cli.terminal import note

    sys.stdout.flush()
    stdout, folder = os.dup(1), os.getcwd()
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    except KeyboardInterrupt as stop:
        note("\n".join(["Stopped.", *getattr(stop, "__notes__", [])]))
        sys.exit(ExitStatus.INTERRUPTED)
    finally:
        sys.stdout.flush()
        os.dup2(stdout, 1)
        os.close(stdout)
        os.chdir(folder)
