"""Checks the arrays of a log that may hold text: `group`, `split` and `feature_names`."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from resolvent.errors import BadLog

BASE = ("base_score", "base_rank")  # the two features that a bed adds to the user's
FEWEST_GROUPS = 10
LONGEST_NAME = 100
TRAINING_WORDS, TEST_WORDS = {"train", "training", "0", "false"}, {"test", "testing", "1", "true"}
VALIDATION_WORDS = {"val", "valid", "validation", "dev"}


def as_groups(labels: np.ndarray, kept: NDArray[np.bool_], name: str) -> tuple[NDArray[np.intp], tuple[str, ...]]:
    """Return the group of each `kept` episode, as an index from 0, and the groups' names. Raises `BadLog`."""
    if labels.dtype.kind == "f" and (missing := kept & ~np.isfinite(labels)).any():
        raise BadLog(f"`{name}` holds {labels[missing][0]} at [{missing.argmax()}]. Each episode needs a group.")
    distinct, group = np.unique(labels[kept], return_inverse=True)
    if len(distinct) < FEWEST_GROUPS:
        raise BadLog(
            f"`{name}` has {len(distinct)} different values, and at least {FEWEST_GROUPS} are needed to hold some out. "
            "Group only the episodes that depend on one another, such as the steps of one run."
        )
    return group, _as_text(distinct)


def as_split(labels: np.ndarray) -> NDArray[np.bool_]:
    """Return True for each test episode. Validation episodes train, unless there are no others to test on."""
    distinct, which = np.unique(labels, return_inverse=True)
    words = [word.strip().lower() for word in _as_text(distinct)]
    if unknown := set(words) - TRAINING_WORDS - TEST_WORDS - VALIDATION_WORDS:
        raise BadLog(f'`split` holds {min(unknown)!r:.60}. Give "train" or "test" for each episode, or 0 and 1.')
    held_out = TEST_WORDS if TEST_WORDS & set(words) else VALIDATION_WORDS
    return np.array([word in held_out for word in words])[which]


def as_feature_names(labels: np.ndarray) -> tuple[str, ...]:
    """Return the names as text. Raises `BadLog` unless they are short, printable and all different."""
    names = _as_text(labels)
    for name, count in Counter(names).items():
        if not (name.strip() and name.isprintable() and len(name) <= LONGEST_NAME):
            raise BadLog(f"`feature_names` holds {name!r:.60}. A name is 1 to {LONGEST_NAME} printable characters.")
        if name in BASE:
            raise BadLog(f"`feature_names` holds {name!r}, which names a feature that every bed adds. Rename it.")
        if count > 1:
            raise BadLog(f"`feature_names` holds {name!r} {count} times. Give each feature a name of its own.")
    return names


def _as_text(labels: np.ndarray) -> tuple[str, ...]:
    """Spell 3, 3.0, "3" and b"3" alike, so that a group keeps its name however a later log is saved."""
    if labels.dtype.kind == "S":
        return tuple(label.decode(errors="backslashreplace") for label in labels.tolist())
    return tuple(str(int(each) if isinstance(each, float) and each.is_integer() else each) for each in labels.tolist())
