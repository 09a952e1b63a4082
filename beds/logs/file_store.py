"""Where a data folder keeps its logged beds."""

import logging
from functools import lru_cache
from pathlib import Path

from pydantic import ValidationError
from safetensors import SafetensorError, safe_open

from beds.bed import Bed
from beds.cache import write_whole
from beds.logs.bed import Card, logged_bed

SUFFIX = ".safetensors"

logger = logging.getLogger(__name__)


def stored_beds(data: Path) -> dict[str, Bed]:
    beds = {}
    for file in sorted((data / "beds").glob(f"*{SUFFIX}")):
        try:
            with safe_open(file, "numpy") as stored:
                card = Card.model_validate_json((stored.metadata() or {}).get("card", ""))
        except (OSError, SafetensorError, ValidationError):
            logger.warning("%s is not a bed that this version can read. Add beds with `daedalus bed add`.", file)
        else:
            beds[card.name] = _kept_in(card, file)
    return beds


def store_bed(data: Path, name: str, content: bytes) -> None:
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    (data / "beds").mkdir(mode=0o700, exist_ok=True)  # it holds the test labels
    write_whole(data / "beds" / f"{name}{SUFFIX}", content)


def delete_bed(data: Path, name: str) -> None:
    (data / "beds" / f"{name}{SUFFIX}").unlink(missing_ok=True)


@lru_cache(maxsize=256)
def _kept_in(card: Card, file: Path) -> Bed:
    return logged_bed(card, lambda cache: file)
