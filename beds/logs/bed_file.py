"""The file of a logged bed: safetensors, with the bed's card in its metadata."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict
from pydantic_core import from_json, to_json
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load, save

from beds.bed import Terms
from beds.logs.labels import BASE
from beds.logs.log import Label
from resolvent.errors import SetupError

# What the digests cover, in order. Stored beds and boards are keyed on them, so these lists must never change.
EPISODE_ARRAYS = (
    *(f"training.{name}" for name in ("features", "expected", "mask")),
    *(f"exam.{name}" for name in ("features", "expected", "mask", "cost", "bayes_pick", "group")),
)
RECORD_ARRAYS = (
    *(f"record.{name}" for name in ("training", "test", "training_groups", "test_groups", "rows", "held")),
    "training.group",
)
RECIPE_FIELDS = ("steps", "batch", "learning_rate", "learning_rates", "weight_decay", "emphasis")
TERMS_FIELDS = (
    "numbers",
    "flops",
    "recipe",
    "training_episodes",
    "test_episodes",
    "floor_margin",
    "pool_margin",
    "pool",
)
FORMAT_1_FIELDS = (
    "format",
    "name",
    "content",
    "objective",
    "candidates",
    "features",
    "has_endpoints",
    "padded",
    "terms",
)
CARD_FIELDS = {1: FORMAT_1_FIELDS, 2: (*FORMAT_1_FIELDS, "feature_names", "public_training", "record")}

Reader = Callable[[str], np.ndarray]


class Card(BaseModel):
    """All of a bed but its arrays. The terms are fixed when the bed is added, so its scores compare across releases."""

    model_config = ConfigDict(frozen=True)

    format: Literal[1, 2] = 1
    name: str
    content: str  # the digest of the episodes
    objective: Label
    candidates: int
    features: int
    has_endpoints: bool
    padded: bool
    terms: Terms
    # Format 2 added these:
    feature_names: tuple[str, ...] = ()  # the user's own, if they gave any
    public_training: bool = False
    record: str = ""  # the digest of the record of the split

    @property
    def digest(self) -> str:
        """The identity of the whole file. It covers only the fields that are listed for the card's format."""
        terms = _fields(self.terms, TERMS_FIELDS) | {"recipe": _fields(self.terms.recipe, RECIPE_FIELDS)}
        return hashlib.sha256(to_json(_fields(self, CARD_FIELDS[self.format]) | {"terms": terms})).hexdigest()


def feature_names(count: int, has_endpoints: bool, given: tuple[str, ...]) -> tuple[str, ...]:
    """Return the names of the `count` features that a ranker sees: those `given`, or numbered ones, and then ours."""
    kinds = ("offset", "goal") if has_endpoints else ("feature",)
    return (*(given or (f"{kind}_{at}" for kind in kinds for at in range((count - len(BASE)) // len(kinds)))), *BASE)


def content_digest(read: Reader) -> str:
    return _digest(map(read, EPISODE_ARRAYS))


def record_digest(read: Reader) -> str:
    return _digest(map(read, RECORD_ARRAYS))


def encode(card: Card, arrays: dict[str, np.ndarray]) -> bytes:
    return save(arrays, {"card": card.model_dump_json(), "digest": card.digest})


def decode(content: bytes) -> dict[str, np.ndarray]:
    """Return all the arrays of a bed's file. Raises `SetupError` if it is damaged."""
    with _reading("The stored bed"):
        arrays = load(content)
        header = from_json(content[8 : 8 + int.from_bytes(content[:8], "little")])  # `load` leaves the metadata out
        _check_arrays(_card(header["__metadata__"]), arrays.__getitem__)
    return arrays


def read_card(file: Path) -> Card:
    """Return the card in a bed's file, without reading its arrays. Raises `SetupError` if it is damaged."""
    with _reading(str(file)), safe_open(file, "numpy") as stored:
        return _card(stored.metadata() or {})


def read_side(file: Path, card: Card, side: Literal["training", "exam"]) -> dict[str, np.ndarray]:
    """Return the arrays of one side of the split.

    Raises `SetupError` if the file is damaged, and `LookupError` if it no longer holds the bed of `card`.
    """
    with _reading(str(file)), safe_open(file, "numpy") as stored:
        if _card(stored.metadata() or {}).content != card.content:
            raise LookupError(f"The bed {card.name} has just been replaced.")
        status = file.stat()
        _check_file(file, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        keys = EPISODE_ARRAYS if card.format == 1 else (*EPISODE_ARRAYS, *RECORD_ARRAYS)
        return {key.partition(".")[2]: stored.get_tensor(key) for key in keys if key.startswith(side)}


@lru_cache(maxsize=256)
def _check_file(file: Path, *version: int) -> None:
    """`version` changes whenever the file does, so that a process hashes an unchanged file only once."""
    with safe_open(file, "numpy") as stored:
        _check_arrays(_card(stored.metadata() or {}), stored.get_tensor)


def _card(metadata: Mapping[str, str]) -> Card:
    card = Card.model_validate_json(metadata["card"])
    if card.format > 1 and metadata["digest"] != card.digest:
        raise ValueError("its card does not match its digest")
    return card


def _check_arrays(card: Card, read: Reader) -> None:
    if content_digest(read) != card.content or (card.format > 1 and record_digest(read) != card.record):
        raise ValueError("its episodes do not match their digest")


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise SetupError(
            f"{what} is damaged, or is not a bed that this version can read ({' '.join(str(error).split()):.100}). "
            "Restore it from a backup, or remove the bed and add its log again."
        ) from None


def _digest(arrays: Iterable[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(array.data)
    return digest.hexdigest()


def _fields(owner: object, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(owner, name) for name in names}
