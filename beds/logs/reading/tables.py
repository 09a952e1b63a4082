"""Gathers a table that has one row a candidate into episodes."""

import re
import unicodedata
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from beds.logs.reading.arrays import LARGEST_VALUE, ONLY_EXECUTED, Arrays, check_sizes, has_candidates, is_in_range
from beds.logs.reading.columns import OUTCOMES, SYNONYMS, Roles, listed
from resolvent.errors import BadLog

LIKE_A_NUMBER = re.compile(r"\W*\d[\d\s.,'’]*([eE][-+]?\d+)?\W*")
WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0} | dict.fromkeys(("", "none", "na", "n/a", "null"), np.nan)
VECTORS = ("features", "predicted", "realised", "goal")
BLOCK_NUMBERS = 1 << 17  # columns are turned into rows a block at a time, which stays in the processor's cache

Rows = NDArray[np.intp] | slice


def gather(table: Mapping[str, np.ndarray], roles: Roles, features: np.ndarray | None = None) -> Arrays:
    """Return the episodes in the order of their first rows. A row that has no label is left out. Raises `BadLog`.

    `features` holds the columns of that role side by side, if they were read so.
    """
    roles = {SYNONYMS.get(role, role): names for role, names in roles.items()}
    count = len(table[roles["episode"][0]])
    for name in (name for role, names in roles.items() if role != "feature_names" for name in names):
        if table[name].shape[:1] != (count,):
            raise BadLog(f"{name!r:.60} has shape {list(table[name].shape)}, and `episode` has {count:,} rows.")
    is_real = np.ones(count, bool)
    for role in roles.keys() & OUTCOMES:
        is_real &= ~np.isnan(_numbers(table, roles[role][0], is_single=True))
    unlabelled = count - int(is_real.sum())
    if "mask" in roles:
        is_real &= _numbers(table, roles.pop("mask")[0], is_single=True) != 0
    kept = np.flatnonzero(is_real)
    episode = _episode_numbers([_labels(table, name, kept) for name in roles.pop("episode")])
    sizes = np.bincount(episode)
    if unlabelled and len(sizes) and sizes.max() < 2:
        raise BadLog(ONLY_EXECUTED)
    check_sizes(sizes)
    is_regrouped = bool((episode[1:] < episode[:-1]).any())
    order = kept[episode.argsort(stable=True)] if is_regrouped else kept
    rows = order if is_regrouped or len(order) < count else slice(None)

    scores = {name: _numbers(table, name, is_single=True)[rows] for name in roles.pop("scores", [])}
    named = {}
    for role, names in roles.items():
        if role == "feature_names":
            named[role] = table[names[0]]
            continue
        if role == "features" and features is not None:
            if not is_in_range(array := features[rows]):
                _check_ranges(table, names, rows)
        elif role in VECTORS:
            array = _side_by_side(table, names, rows, np.float32 if role == "features" else None)
        elif has_candidates(role):
            _check_range(array := _numbers(table, names[0], is_single=True)[rows], names[0], rows)
        else:
            array = _labels(table, names[0], order)
        named[role] = array if has_candidates(role) else _one_an_episode(array, sizes, order, names[0])
    if (names := roles.get("features", ["features"])) != ["features"]:
        named.setdefault("feature_names", np.array(_feature_names(table, names)))
    notes = (f"{unlabelled:,} rows have no label, and are left out.",) if unlabelled else ()
    return Arrays(named, scores, sizes, notes=notes, is_regrouped=is_regrouped)


def holds_numbers(column: np.ndarray) -> bool:
    """Return whether a column is meant to hold numbers, even if some of them are misspelt or missing."""
    if column.dtype.kind not in "OUS":
        return column.dtype.kind in "biu" or (column.dtype.kind == "f" and not all(map(np.isnan, column.flat)))
    words = [word for word in map(_word, column.flat[:: len(column) // 1000 + 1]) if WORDS.get(word, 0) in (0, 1)]
    return sum(word in WORDS or bool(LIKE_A_NUMBER.fullmatch(word)) for word in words) > len(words) / 2


def _word(cell: object) -> str:
    return (cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)).strip().lower()


def _numbers(table: Mapping[str, np.ndarray], name: str, is_single: bool = False) -> np.ndarray:
    column = table[name]
    if is_single and column.ndim != 1:
        raise BadLog(f"{name!r:.60} has shape {list(column.shape)}, and must hold one number a row.")
    if column.dtype.kind in "biuf":
        return column
    numbers = np.empty(column.shape)
    for at, word in enumerate(map(_word, column.flat)):
        try:
            numbers.flat[at] = WORDS[word] if word in WORDS else float(word)
        except ValueError:
            raise BadLog(
                f"The column {name!r:.60} holds {word!r:.40} in row {at // column[:1].size + 1:,}, which is not a "
                "plain number such as -1234.5. Correct it, or leave out the row or the column."
            ) from None
    return numbers


def _labels(table: Mapping[str, np.ndarray], name: str, rows: NDArray[np.intp]) -> np.ndarray:
    """Return a column that names things, as numbers or text."""
    column = table[name][rows]
    if column.ndim != 1:
        raise BadLog(f"{name!r:.60} has shape {list(table[name].shape)}, and must hold one value a row.")
    if column.dtype.kind in "biuf":
        is_missing = np.isnan(column)
    else:
        column = np.strings.strip(column if column.dtype.kind == "S" else column.astype(str))
        is_missing = np.isin(column, np.array(["", "None", "nan", "NaT"], column.dtype.kind))
    if is_missing.any():
        raise BadLog(f"The column {name!r:.60} is empty in row {rows[is_missing.argmax()] + 1:,}. Fill in every row.")
    return column


def _episode_numbers(keys: list[np.ndarray]) -> NDArray[np.intp]:
    """Number the distinct rows of the columns `keys` from 0, in the order in which they first appear."""
    episode = np.zeros(len(keys[0]), np.intp)
    if not len(episode):
        return episode
    starts = np.flatnonzero(np.append(True, np.any([key[1:] != key[:-1] for key in keys], 0)))
    runs = np.stack([_numbered(key[starts]) for key in keys], 1)
    _, first, which = np.unique(runs, axis=0, return_index=True, return_inverse=True)
    return np.repeat(first.argsort().argsort()[which], np.diff(starts, append=len(episode)))


def _numbered(labels: np.ndarray) -> NDArray[np.intp]:
    """Give equal labels one number. Text that looks the same is equal, as with a no-break space for a plain one."""
    if labels.dtype.kind == "U":
        labels = np.array([unicodedata.normalize("NFKC", label) for label in labels.tolist()])
    return np.unique(labels, return_inverse=True)[1]


def _one_an_episode(array: np.ndarray, sizes: NDArray[np.intp], order: NDArray[np.intp], name: str) -> np.ndarray:
    first = array[sizes.cumsum() - sizes]
    if (differs := (array != np.repeat(first, sizes, 0)).reshape(len(array), -1).any(1)).any():
        raise BadLog(
            f"The column {name!r:.60} changes within an episode, in row {order[differs.argmax()] + 1:,}. If episodes "
            "are numbered afresh in each run, give both columns as `episode`."
        )
    return first


def _side_by_side(table: Mapping[str, np.ndarray], names: list[str], rows: Rows, dtype: type | None) -> np.ndarray:
    columns = [_numbers(table, name) for name in names]
    if len(columns) == 1 and columns[0].ndim > 1:
        _check_range(whole := columns[0][rows], names[0], rows)
        return whole
    columns = [column.reshape(len(column), -1) for column in columns]
    count, width = len(columns[0]) if isinstance(rows, slice) else len(rows), sum(each.shape[1] for each in columns)
    whole = np.empty((count, width), dtype or np.result_type(np.float32, *{each.dtype for each in columns}))
    step = max(BLOCK_NUMBERS // width, 1024)
    for start in range(0, count, step):
        some = slice(start, start + step) if isinstance(rows, slice) else rows[start : start + step]
        block = np.concatenate([column[some].T for column in columns])
        if not is_in_range(block):
            _check_ranges(table, names, rows)
        whole[start : start + step] = block.T
    return whole


def _check_ranges(table: Mapping[str, np.ndarray], names: list[str], rows: Rows) -> None:
    for name in names:
        _check_range(_numbers(table, name)[rows], name, rows)


def _check_range(array: np.ndarray, name: str, rows: Rows) -> None:
    if not is_in_range(array):
        at = int((~(np.abs(array.astype(float)) <= LARGEST_VALUE)).argmax())
        row, value = at // array[0].size, array.flat[at]
        found = "is empty or NaN" if np.isnan(value) else f"holds {value}"
        raise BadLog(
            f"The column {name!r:.60} {found} in row {(row if isinstance(rows, slice) else rows[row]) + 1:,}. Each "
            f"value must be finite and within ±{LARGEST_VALUE:g}. Fill it in, or leave out the row or the column."
        )


def _feature_names(table: Mapping[str, np.ndarray], names: list[str]) -> list[str]:
    spelt = []
    for name in names:
        spelt += [name] if table[name].ndim == 1 else [f"{name}_{at}" for at in range(table[name][0].size)]
    return spelt


def describe(roles: Roles) -> str:
    """Return a sentence that says which columns were taken as what."""
    return "Taken as " + "; as ".join(f"`{role}`: {listed(names)}" for role, names in roles.items()) + "."
