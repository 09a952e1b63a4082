"""Decides which of a log's arrays or columns plays which role."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Final

from resolvent.errors import BadLog

Columns = Mapping[str, str | Sequence[str]]  # by role: a name, a pattern such as "obs_*", or several of them
Roles = dict[str, list[str]]

# The arrays that a log can hold, and their axes: N episodes, K candidates, D dimensions and F features.
AXES = {
    "predicted": "NKD",
    "realised": "NKD",
    "goal": "ND",
    "features": "NKF",
    "base_scores": "NK",
    "cost": "NK",
    "success": "NK",
    "mask": "NK",
    "group": "N",
    "split": "N",
    "feature_names": "F",
}
# All but the first are from D-JEPA's release, where one start can recur under several `start_ids` with one `base_ids`.
SYNONYMS = {"realized": "realised", "supervision_mask": "mask", "start_ids": "group", "base_ids": "group"}
REWARDS: Final = ("reward", "relevance")  # labels that are better when higher, and are kept as minus a cost
OUTCOMES = ("cost", "success", *REWARDS)
EPISODE_NAMES = ("episode", "episode_id", "qid", "query_id", "query")
ROLES = ("episode", *AXES, *REWARDS, "scores")
SEVERAL = ("episode", "features", "predicted", "realised", "goal", "scores")  # roles that may take several columns
# Columns that are features only if they are asked for: row numbers, and what is known only after execution.
NOT_FEATURES = ("", "unnamed: *", "__index_level_*", "index", "candidate", "candidate_id", "reali[sz]ed*", *OUTCOMES)


def assign_roles(names: Collection[str], columns: Columns, is_table: bool) -> Roles:
    """Return the names that play each role: those in `columns`, and then those that are called after a role.

    Raises `BadLog` for a name that is not there, and for a likely misspelling, since ignoring it would change results.
    """
    roles = {_role(role): _matching(role, given, names) for role, given in columns.items()}
    taken = {name for role, each in roles.items() if role not in ("scores", "episode") for name in each}
    free = {name.lower().replace(" ", "_") if is_table else name: name for name in names if name not in taken}
    if is_table and "base_score" in free:
        free.setdefault("base_scores", free.pop("base_score"))
    has_label = bool(roles.keys() & OUTCOMES)
    for key, name in free.items():
        role = _role(key)
        is_replaced = role in map(_role, columns) or (has_label and role in OUTCOMES)
        if role in AXES and not is_replaced and (key != "start_ids" or "base_ids" not in free):
            roles[key] = [name]
    if not set(map(_role, roles)) & {*OUTCOMES, "realised"}:
        roles |= {key: [free[key]] for key in REWARDS if key in free}
    if roles.keys() & REWARDS and len(labels := [role for role in OUTCOMES if role in roles]) > 1:
        raise BadLog(f"There are both `{labels[0]}` and `{labels[1]}`. Name only one as the label.")
    if episodes := [free[key] for key in EPISODE_NAMES if key in free]:
        roles.setdefault("episode", episodes[:1])
    if not (is_table and "features" in columns):
        _check_spelling(names, roles, ("base_scores", "group", "split", "mask") if is_table else AXES)
    return roles


def spare_columns(names: Collection[str], roles: Roles) -> list[str]:
    """Return the columns of a table that are its features, unless the user says which are."""
    taken = {name for each in roles.values() for name in each}
    patterns = (*NOT_FEATURES, *EPISODE_NAMES, "group", "split")
    return [name for name in names if name not in taken and not any(fnmatchcase(name.lower(), p) for p in patterns)]


def listed(names: Collection[str], most: int = 12) -> str:
    """Return some names for a message, quoted so that none can act on a terminal."""
    shown = ", ".join(f"{name!r:.40}" for name in list(names)[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _role(key: str) -> str:
    return SYNONYMS.get(key, key)


def _matching(role: str, given: str | Sequence[str], names: Collection[str]) -> list[str]:
    if _role(role) not in ROLES:
        raise BadLog(f"{role!r:.40} is not a role that a column can play. The roles are {', '.join(ROLES)}.")
    found = []
    for pattern in map(str, given if isinstance(given, Collection) and not isinstance(given, str) else [given]):
        if not (matches := [pattern] if pattern in names else [name for name in names if fnmatchcase(name, pattern)]):
            raise BadLog(f"There is no {pattern!r:.60} to take as `{role}`. There are {listed(names, 30)}.")
        found += matches
    if len(found) != 1 and (not found or _role(role) not in SEVERAL):
        raise BadLog(f"`{role}` was given {len(found)} columns, and takes one.")
    return list(dict.fromkeys(found))


def _check_spelling(names: Collection[str], roles: Roles, expected: Collection[str]) -> None:
    absent = set(expected) - set(map(_role, roles)) - (set(OUTCOMES) if roles.keys() & REWARDS else set())
    for name in set(names) - {name for each in roles.values() for name in each} - {*AXES, *SYNONYMS}:
        if "/" not in name and (meant := difflib.get_close_matches(name.lower(), absent, 1, cutoff=0.85)):
            raise BadLog(
                f"There is an array {name!r:.60}, and none called `{meant[0]}`. Rename it, leave it out, or name it "
                f"as the column for `{meant[0]}`."
            )
