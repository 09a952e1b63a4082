"""How a command that has a verdict ends."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from typer import Exit

from graders.verdict import Verdict, refused
from resolvent.errors import Rejection
from service.cli.exits import ExitStatus
from service.cli.report import describe
from service.cli.terminal import note, show, show_json

STATUSES = {"rejected": ExitStatus.REJECTED, "error": ExitStatus.ERROR}


def conclude(verdict: Verdict, as_json: bool, save: Path | None = None, weights: bytes | None = None) -> NoReturn:
    """Print the verdict, save the weights and exit. In that order, the verdict is not lost if saving fails."""
    if as_json:
        show_json(verdict.model_dump(mode="json"))
    else:
        show(*describe(verdict))
    if save and weights is None:
        note(f"There are no trained weights, so {save} was not written.")
    elif save and weights:
        save.write_bytes(weights)
        note(f"The trained weights are in {save}.")
    raise Exit(STATUSES.get(verdict.outcome or "", ExitStatus.OK))


@contextmanager
def intake(path: Path, bed: str | None, as_json: bool) -> Iterator[None]:
    """A submission that is refused before any grading still ends in a verdict, which programs can read."""
    try:
        yield
    except Rejection as rejection:
        name = os.fsencode(path.resolve().name).decode(errors="replace")
        conclude(refused(name, bed or "", rejection), as_json)
