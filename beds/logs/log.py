"""Logged episodes, checked: what each array must be, and what they say together."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beds.bed import Floats
from beds.logs.files import SYNONYMS, read_arrays, wanted
from resolvent.errors import BadLog

Source = str | os.PathLike[str] | Mapping[str, ArrayLike]
Outcome = Literal["cost", "success"]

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
}
MOST = {"N": 2_000_000, "K": 2048, "D": 2048, "F": 4096}
LARGEST_VALUE = 1e12  # its square, summed over every axis, still fits in float32
FEWEST_GROUPS = 10
CHUNK_NUMBERS = 1 << 21


@dataclass(frozen=True, kw_only=True)
class Log:
    """Every episode has at least two real candidates, and padding holds 0."""

    objective: Outcome
    values: Floats  # [N, K] what came about, higher is better: 1 for a success, or minus the cost
    cost: Floats  # [N, K] the same as a cost, for regret
    mask: NDArray[np.bool_]  # [N, K]
    group: NDArray[np.intp]  # [N], from 0
    dropped: int  # episodes that left nothing to choose
    predicted: np.ndarray | None = None
    realised: np.ndarray | None = None
    goal: np.ndarray | None = None
    features: np.ndarray | None = None
    base_scores: np.ndarray | None = None


def read_log(source: Source, fewest: int, objective: Outcome | None = None, needs: tuple[str, ...] = ()) -> Log:
    """From a file, a folder or a dict of arrays. `objective` chooses where there are both labels. Raises `BadLog`."""
    given = (
        {name: source[name] for name in wanted(source)} if isinstance(source, Mapping) else read_arrays(Path(source))
    )
    spelling = _spellings(given)
    _check_present(spelling, needs)
    arrays = {name: _as_array(given[spelt], spelt) for name, spelt in spelling.items()}
    episodes, candidates = _check_shapes(arrays, spelling)
    mask = np.ones((episodes, candidates), bool)
    if "mask" in arrays:
        mask = _as_flags(arrays.pop("mask"), spelling["mask"], mask)
    kept, group = mask.sum(1) >= 2, arrays.pop("group", np.arange(episodes))
    mask = mask & kept[:, None]
    if kept.sum() < fewest:
        first = next(iter(spelling.values()))
        usable = "" if kept.all() else f", of which {kept.sum()} have two real candidates or more"
        raise BadLog(f"`{first}` has too few episodes: {episodes}{usable}. Log at least {fewest}.")
    if "success" in arrays:
        arrays["success"] = _as_flags(arrays["success"], "success", mask)
    rows = slice(None) if kept.all() else kept
    arrays = {name: _as_numbers(array, spelling[name], mask)[rows] for name, array in arrays.items()}
    objective, values, cost = _outcomes(arrays, objective)
    return Log(
        objective=objective,
        values=values * mask[rows],
        cost=cost * mask[rows],
        mask=mask[rows],
        group=_as_groups(group[rows], spelling.get("group", "group")),
        dropped=int((~kept).sum()),
        **{name: array for name, array in arrays.items() if name not in ("cost", "success")},
    )


def chunks(rows: NDArray[np.intp], array: np.ndarray) -> Iterator[NDArray[np.intp]]:
    """`rows` of `array`, a few at a time, so that working memory does not grow with the log."""
    step = max(1, CHUNK_NUMBERS // array[0].size)
    return (rows[start : start + step] for start in range(0, len(rows), step))


def distances(ends: np.ndarray, goal: np.ndarray) -> Floats:
    parts = [np.linalg.norm(ends[rows] - goal[rows, None], axis=-1) for rows in chunks(np.arange(len(ends)), ends)]
    return np.concatenate(parts, dtype=np.float32)


def _spellings(given: Mapping[str, object]) -> dict[str, str]:
    spelling = {SYNONYMS.get(spelt, spelt): spelt for spelt in given}
    for synonym, name in SYNONYMS.items():
        if synonym in given and name in given:
            raise BadLog(f"`{synonym}` and `{name}` mean the same. Keep one of them.")
    return {name: spelling[name] for name in AXES if name in spelling}


def _check_present(spelling: Mapping[str, str], needs: tuple[str, ...]) -> None:
    names = set(spelling)
    if not needs:
        needs = ("features",) if "features" in names or not names & {"predicted", "realised"} else ("predicted", "goal")
        if not names & {"cost", "success"}:
            needs += ("realised", "goal") if names & {"predicted", "realised"} else ("cost` or `success",)
        advice = "Give `predicted`, `realised` and `goal`; or `features`, with `cost` or `success`."
    else:
        advice = "This needs " + ", ".join(f"`{name}` [{', '.join(AXES[name])}]" for name in needs) + "."
    if missing := [name for name in needs if name not in names]:
        raise BadLog(f"`{missing[0]}` is missing; there are only {', '.join(spelling.values())}. {advice}")
    if "realised" in names and "goal" not in names:
        raise BadLog("`goal` is missing, and `realised` means nothing without it.")


def _as_array(given: ArrayLike, name: str) -> np.ndarray:
    try:
        array = np.asarray(given)
    except (ValueError, TypeError, RuntimeError) as error:
        raise BadLog(f"`{name}` is not an array ({error!s:.150}).") from None
    if array.dtype.kind not in ("biufUS" if SYNONYMS.get(name, name) == "group" else "biuf"):
        raise BadLog(f"`{name}` holds {array.dtype}, and must hold real numbers.")
    return array


def _check_shapes(arrays: Mapping[str, np.ndarray], spelling: Mapping[str, str]) -> tuple[int, int]:
    sizes: dict[str, tuple[int, str]] = {}
    for name, array in arrays.items():
        axes, found = AXES[name], f"`{spelling[name]}` has shape {list(array.shape)}"
        if array.ndim != len(axes):
            raise BadLog(f"{found}, and must be [{', '.join(axes)}], for N episodes of K candidates.")
        for axis, size in zip(axes, array.shape, strict=True):
            expected, source = sizes.setdefault(axis, (size, spelling[name]))
            if size != expected:
                raise BadLog(f"{found}, but must be [{', '.join(axes)}], and `{source}` has {axis} = {expected}.")
            if axis != "N" and size < (least := 2 if axis == "K" else 1):
                raise BadLog(f"{found}, and {axis} must be at least {least}.")
            if size > MOST[axis]:
                raise BadLog(f"{found}, and {axis} may be at most {MOST[axis]:,}.")
    return sizes["N"][0], sizes["K"][0]


def _as_flags(array: np.ndarray, name: str, mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    _refuse_any(mask & (array != 0) & (array != 1), array, name, "Each must be True or False, or 1 or 0")
    return array == 1


def _as_numbers(array: np.ndarray, name: str, mask: NDArray[np.bool_]) -> np.ndarray:
    """float64 is kept, so that small errors far from the origin survive until they are subtracted."""
    array = array.astype(np.float64 if array.dtype.itemsize >= 8 else np.float32, copy=False)
    if not mask.all():
        real = mask.any(1, keepdims=True) if name == "goal" else mask.reshape(mask.shape + (1,) * (array.ndim - 2))
        array = np.where(real, array, 0)
    if not -LARGEST_VALUE <= array.min() <= array.max() <= LARGEST_VALUE:
        advice = f"Each must be finite and within ±{LARGEST_VALUE:g}; mark a candidate that has none False in `mask`"
        _refuse_any(~(np.abs(array) <= LARGEST_VALUE), array, name, advice)
    return array


def _refuse_any(wrong: NDArray[np.bool_], array: np.ndarray, name: str, advice: str) -> None:
    if count := np.count_nonzero(wrong):
        first = [int(at) for at in np.unravel_index(wrong.argmax(), wrong.shape)]
        value = str(array[tuple(first)]).replace("nan", "NaN")
        more = f", and {count - 1:,} more are wrong" if count > 1 else ""
        raise BadLog(f"`{name}` holds {value} at {first}{more}. {advice}.")


def _as_groups(labels: np.ndarray, name: str) -> NDArray[np.intp]:
    if labels.dtype.kind == "f":
        _refuse_any(~np.isfinite(labels), labels, name, "Each episode needs a group")
    distinct, group = np.unique(labels, return_inverse=True)
    if len(distinct) < FEWEST_GROUPS:
        raise BadLog(
            f"`{name}` has {len(distinct)} different values, and at least {FEWEST_GROUPS} are needed to hold some out. "
            "Group only the episodes that depend on one another, such as the steps of one run."
        )
    return group


def _outcomes(arrays: Mapping[str, np.ndarray], objective: Outcome | None) -> tuple[Outcome, Floats, Floats]:
    if objective is None and "cost" in arrays and "success" in arrays:
        raise BadLog("There are both `cost` and `success`. Say which is the objective, with --objective.")
    objective = objective or ("success" if "success" in arrays else "cost")
    if objective not in arrays and not (objective == "cost" and "realised" in arrays):
        raise BadLog(f"The objective is to be {objective}, but there is no `{objective}`.")
    if "cost" in arrays:
        cost = arrays["cost"].astype(np.float32)
    else:
        cost = distances(arrays["realised"], arrays["goal"]) if "realised" in arrays else 1 - arrays["success"]
    return objective, arrays["success"] if objective == "success" else -cost, cost
