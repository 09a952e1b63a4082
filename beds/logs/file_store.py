"""Keeps the beds of logs and of tasks in a data folder, one file each, which only their owner can read."""

import logging
from functools import lru_cache
from pathlib import Path

from beds.bed import Bed
from beds.cache import write_whole
from beds.logs.bed import logged_bed
from beds.logs.bed_file import Card, read_card
from beds.task_bed import TaskCard, task_bed
from resolvent.errors import SetupError

SUFFIX, TASK_SUFFIX = ".safetensors", ".task"

logger = logging.getLogger(__name__)


def stored_beds(data: Path) -> dict[str, Bed]:
    """Return the folder's beds by name. A file that cannot be read is left out, with a warning in the log."""
    beds = {}
    for file in sorted((data / "beds").glob(f"*{SUFFIX}")):
        try:
            card = read_card(file)
        except (OSError, SetupError) as error:
            logger.warning("A bed is left out. %s", error)
        else:
            beds[card.name] = _kept_in(card, file)
    for file in sorted((data / "beds").glob(f"*{TASK_SUFFIX}")):
        try:
            beds[file.stem] = task_bed(TaskCard.model_validate_json(file.read_bytes()))
        except (OSError, ValueError) as error:
            logger.warning("The bed in %s is left out. %s", file, error)
    return beds


def stored_content(data: Path, name: str) -> bytes | None:
    """Return the file of the bed of that name, even a damaged one, or None if there is none. Raises `OSError`."""
    return next((file.read_bytes() for file in (data / "beds").glob(f"*{SUFFIX}") if file.stem == name), None)


def store_bed(data: Path, name: str, content: bytes, suffix: str = SUFFIX) -> None:
    """Write a bed's file, in place of any of that name. Raises `OSError`."""
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    (data / "beds").mkdir(mode=0o700, exist_ok=True)
    (data / "beds").chmod(0o700)  # it may have been there already, and it holds the test labels
    write_whole(data / "beds" / f"{name}{suffix}", content)
    (data / "beds" / f"{name}{TASK_SUFFIX if suffix == SUFFIX else SUFFIX}").unlink(missing_ok=True)


def files_of(data: Path, name: str) -> list[Path]:
    """Return the file of the bed of that name, even a damaged one, and any part of one that a killed process left."""
    files = (data / "beds").glob("*")
    suffixes = (SUFFIX, TASK_SUFFIX, ".partial")
    return [file for file in files if file.name.partition(".")[0] == name and file.suffix in suffixes]


def delete_bed(data: Path, name: str) -> None:
    for file in files_of(data, name):
        file.unlink(missing_ok=True)


@lru_cache(maxsize=256)
def _kept_in(card: Card, file: Path) -> Bed:
    return logged_bed(card, lambda cache: file)
