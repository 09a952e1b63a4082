"""Reads a log's arrays from a file, a dict, a list of episodes or a data frame."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from beds.logs.reading.arrays import ONLY_EXECUTED, Arrays, as_array, check_sizes, has_candidates
from beds.logs.reading.columns import AXES, OUTCOMES, REWARDS, Columns, Roles, assign_roles, listed, spare_columns
from beds.logs.reading.files import Stored, check_size, open_path, open_records, open_table, reading
from beds.logs.reading.tables import describe, gather, holds_numbers
from resolvent.errors import BadLog

Source = Any  # a path, a dict of arrays or tensors, a list with such a dict for each episode, or a data frame
ENDPOINTS = ("predicted", "realised", "realized")


def read_source(source: Source, columns: Columns) -> Arrays:
    """Return the arrays of `source` by role. `columns` names those not called after their role. Raises `BadLog`."""
    with ExitStack() as stack:
        return _in_our_terms(_read_roles(_open(source, stack), columns))


def _read_roles(stored: Stored, columns: Columns) -> Arrays:
    roles = assign_roles(stored.sizes, columns, stored.is_table)
    label = next((role for role in (*OUTCOMES, "realised", "realized") if role in roles), None)
    if label is None and (stored.is_table or not roles.keys() & AXES.keys()):
        raise BadLog(
            f"There is no label among {listed(stored.sizes, 30)}. Say which is the `cost`, `reward`, `relevance` "
            "or `success`, as in --column cost=NAME, or cost='NAME' in Python. In a CSV file, the columns' names must "
            "be on the first line."
        )
    labels = roles[label] if label else []
    later = ("episode", "features") if "episode" in roles and stored.streamed & set(labels[:1]) else ("episode",)
    given = _read(stored, {role: names for role, names in roles.items() if role not in later})
    # With one row a candidate, a label has one axis. An endpoint may have two, unless each array is one coordinate.
    axes = (1, 2) if label not in OUTCOMES and (len(labels) == 1 or stored.is_table) else (1,)
    is_flat = bool(labels) and getattr(given[labels[0]], "ndim", None) in axes
    if is_flat and "episode" in roles:
        arrays = _from_rows(stored, roles, given)
    elif is_flat and any(isinstance(each, list) or each.ndim > 2 for each in given.values()):
        raise BadLog(f"`{label}` has no axis for the candidates. {ONLY_EXECUTED}")
    elif is_flat:
        raise BadLog(
            f"The log has one row a candidate, and no `episode` among {listed(stored.sizes, 30)}. Say which column "
            "tells decisions apart, as in --column episode=NAME, or episode='NAME' in Python."
        )
    else:
        roles.pop("episode", None)
        arrays = _from_episodes(given, roles)
        if columns:
            arrays = replace(arrays, notes=(describe(roles),))
    return arrays


def _open(source: Source, stack: ExitStack) -> Stored:
    if isinstance(source, str | os.PathLike):
        return open_path(Path(source), stack)
    if isinstance(source, Mapping):
        return Stored.in_memory(source)
    if isinstance(source, list | tuple):
        return open_records(source)
    if hasattr(source, "__arrow_c_stream__"):  # as the frames of pandas, Polars and pyarrow have
        import pyarrow

        with reading("The data frame"):
            return open_table(pyarrow.table(source))
    raise BadLog(f"A log is a path, a dict of arrays, a list of them or a data frame, not a {type(source).__name__}.")


def _read(stored: Stored, roles: Roles) -> dict[str, Any]:
    names = dict.fromkeys(name for each in roles.values() for name in each)
    check_size(stored.sizes[name] for name in names)
    return {name: as_array(stored.read(name), name) for name in names}


def _from_rows(stored: Stored, roles: Roles, given: dict[str, Any]) -> Arrays:
    spare = [] if roles.keys() & {"features", "predicted"} else spare_columns(stored.sizes, roles)
    offered = roles.get("features", spare)
    streamed, rows = [name for name in offered if name in stored.streamed], None
    unread = [name for name in (*offered, *roles["episode"]) if name not in given]
    check_size(stored.sizes[name] for name in {*given, *unread})
    given |= _read(stored, {"others": [name for name in unread if name not in streamed or name in roles["episode"]]})
    if streamed and stored.read_rows:
        rows = stored.read_rows(streamed)
        given = dict(zip(streamed, rows.T, strict=True)) | given
    if uneven := [name for name, column in given.items() if isinstance(column, list) and name not in spare]:
        raise BadLog(f"The rows of {uneven[0]!r:.60} differ in length, and each must be one candidate's.")
    if features := [name for name in spare if _is_feature(given[name])]:
        roles = roles | {"features": features}
    arrays = gather(given, roles, rows if roles.get("features") == streamed else None)
    used = {name for each in roles.values() for name in each}
    unused = [name for name in stored.sizes if name not in used]
    return replace(arrays, notes=(describe(roles) + (f" Not used: {listed(unused)}." if unused else ""), *arrays.notes))


def _is_feature(column: np.ndarray | list[np.ndarray]) -> bool:
    return isinstance(column, np.ndarray) and column.ndim > 0 and holds_numbers(column)


def _from_episodes(given: dict[str, Any], roles: Roles) -> Arrays:
    """Take arrays whose first axis is the episodes. If their lengths differ, lay the candidates end to end."""
    wide = [name for role, names in roles.items() if has_candidates(role) for name in names]
    if stray := [name for name, each in given.items() if isinstance(each, list) and name not in wide]:
        raise BadLog(f"`{stray[0]}` must have the same shape in every episode.")
    sizes = None
    if ragged := [name for name in wide if isinstance(given[name], list)]:
        check_sizes(sizes := np.array([len(each) if each.ndim else 0 for each in given[ragged[0]]]))
        for name in wide:
            if name not in ragged or [each.shape[:1] for each in given[name]] != [(size,) for size in sizes]:
                raise BadLog(f"`{name}` and `{ragged[0]}` must have the same number of candidates in each episode.")
        given = given | {name: np.concatenate([each for each in given[name] if len(each)]) for name in wide}
        for role in roles.keys() & {"goal", "group", "split"}:
            if given[roles[role][0]].shape[:1] != sizes.shape:
                raise BadLog(f"`{role}` must have one entry for each of the {len(sizes):,} episodes.")
    named = {}
    for role, names in roles.items():
        if role != "scores":
            axes = (2 if role == "goal" else 3) - (sizes is not None and role != "goal")
            named[role] = given[names[0]] if len(names) == 1 else _joined([given[name] for name in names], axes, role)
    return Arrays(named, {name: given[name] for name in roles.get("scores", [])}, sizes)


def _joined(parts: list[np.ndarray], axes: int, role: str) -> np.ndarray:
    if len({part.shape[: axes - 1] for part in parts}) > 1:
        raise BadLog(f"The arrays that make up `{role}` differ in their episodes or candidates.")
    return np.concatenate([part.reshape(*part.shape[: axes - 1], -1) for part in parts], -1)


def _in_our_terms(arrays: Arrays) -> Arrays:
    """Turn trajectories into their ends, and a reward into a cost."""
    named, notes, axes = dict(arrays.named), list(arrays.notes), 4 if arrays.sizes is None else 3
    for role, array in arrays.named.items():
        if array.ndim == axes and array.size and role in ENDPOINTS:
            named[role] = np.ascontiguousarray(array[..., -1, :])
            notes.append(f"`{role}` holds trajectories of {array.shape[-2]} steps, and the last step is used.")
        elif array.ndim == axes and array.size and role == "features":
            named[role] = array.reshape(*array.shape[:-2], -1)
            notes.append(f"`features` holds trajectories of {array.shape[-2]} steps, which are laid end to end.")
    reward = next((role for role in REWARDS if role in named), None)
    if reward:
        if named[reward].dtype.kind not in "biuf":
            raise BadLog(f"`{reward}` holds {named[reward].dtype}, and must hold real numbers.")
        named["cost"] = 0.0 - named.pop(reward).astype(float)
    return replace(arrays, named=named, reward=reward, notes=tuple(notes))
