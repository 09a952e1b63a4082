"""A planner's logged episodes, with the checks on each array and on how they fit together."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from beds.bed import Floats
from beds.logs.labels import as_feature_names, as_groups, as_split
from beds.logs.reading.arrays import LARGEST_VALUE, MOST, ONLY_EXECUTED, Arrays, Reward, is_in_range
from beds.logs.reading.columns import AXES, SYNONYMS
from resolvent.errors import BadLog

Outcome = Literal["cost", "success"]  # the two labels that a log can have together. A reward is held as minus a cost
Label = Literal["cost", "success", "reward", "relevance"]  # what the user calls the outcomes

CHUNK_NUMBERS = 1 << 21
LABELS = ("group", "split", "feature_names")  # the arrays that may hold text


@dataclass(frozen=True, kw_only=True)
class Log:
    """Checked episodes. Each has at least two real candidates, and padding holds 0."""

    objective: Outcome
    values: Floats  # [N, K] each candidate's outcome, higher is better: 1 for a success, or minus the cost
    cost: Floats  # [N, K] `cost`, or else the realised distance to the goal, or else 1 for a failure
    mask: NDArray[np.bool_]  # [N, K]
    rows: NDArray[np.intp]  # [N] each episode's row in the source
    dropped: int  # episodes that were left out, as they had fewer than two real candidates
    base_scores: np.ndarray  # [N, K] the planner's own costs, in float64
    baseline: Literal["base_scores", "distance", "random"]  # where they come from; for a random pick they are all 0
    cost_is_distance: bool  # the source has no `cost`, and `cost` is the realised distance
    group: NDArray[np.intp] | None = None  # [N] the user's groups, as indices into `group_names`
    group_names: tuple[str, ...] = ()
    is_test: NDArray[np.bool_] | None = None  # [N] the user's own split
    feature_names: tuple[str, ...] = ()
    predicted: np.ndarray | None = None
    realised: np.ndarray | None = None
    goal: np.ndarray | None = None
    features: np.ndarray | None = None
    reward: Reward | None = None  # the label, if `cost` is minus that
    scores: Mapping[str, np.ndarray] = field(default_factory=dict)  # [N, K] each: the user's own, to be evaluated
    notes: tuple[str, ...] = ()  # sentences that say what was taken as what
    is_regrouped: bool = False  # the source is a table in which an episode's rows were not next to one another
    uncut: "tuple[tuple[NDArray[np.intp], Log], ...]" = ()  # if these are shortlists: the whole episodes, in parts

    @property
    def label(self) -> Label:
        return self.reward or self.objective

    @property
    def dropped_notes(self) -> list[str]:
        note = f"Episodes with fewer than two real candidates are left out, and there are {self.dropped:,}."
        return [note] if self.dropped else []

    def select(self, rows: NDArray[np.intp] | slice) -> "Log":
        """Return some of the episodes. A slice copies nothing."""
        arrays: dict[str, Any] = {name: each[rows] for name, each in vars(self).items() if isinstance(each, np.ndarray)}
        return replace(self, **arrays, scores={name: each[rows] for name, each in self.scores.items()}, uncut=())


def check_log(source: Arrays, fewest: int, objective: Outcome | None) -> Log:
    """Check arrays that have the axes N and K, and at least `fewest` episodes. Raises `BadLog`, naming the array."""
    given = source.named
    spelling = _spellings(given)
    _check_present(spelling)
    arrays = {name: _as_array(given[spelt], spelt) for name, spelt in spelling.items()}
    episodes, candidates = _check_shapes(arrays, spelling)
    labels = {name: arrays.pop(name) for name in LABELS if name in arrays}
    mask = np.ones((episodes, candidates), bool)
    if "mask" in arrays:
        mask = _as_flags(arrays.pop("mask"), spelling["mask"], mask)
    for name, scores in source.scores.items():
        if scores.shape != mask.shape or scores.dtype.kind not in "biuf":
            raise BadLog(f"The scores {name!r:.60} must be numbers of shape {list(mask.shape)}, as the labels are.")
    for label in arrays.keys() & {"cost", "success"}:
        if episodes and (np.isfinite(arrays[label]) & mask).sum(1).max() == 1:
            raise BadLog(f"Of {episodes:,} episodes, 0 have two real candidates with a `{label}`. {ONLY_EXECUTED}")
    kept = mask.sum(1) >= 2
    mask = mask & kept[:, None]
    if kept.sum() < fewest:
        first = next(iter(spelling.values()))
        usable = "" if kept.all() else f", of which {kept.sum()} have two real candidates or more"
        raise BadLog(f"`{first}` has too few episodes: {episodes}{usable}. Log at least {fewest}.")
    if "success" in arrays:
        arrays["success"] = _as_flags(arrays["success"], "success", mask)
    rows = slice(None) if kept.all() else kept
    arrays = {name: _as_numbers(array, spelling[name], mask)[rows] for name, array in arrays.items()}
    mask = mask[rows]
    objective, values, cost = _outcomes(arrays, objective)
    baseline, base_scores = _baseline(arrays, mask)
    group, group_names = as_groups(labels["group"], kept, spelling["group"]) if "group" in labels else (None, ())
    return Log(
        objective=objective,
        values=values * mask,
        cost=cost * mask,
        mask=mask,
        rows=np.flatnonzero(kept),
        dropped=int((~kept).sum()),
        base_scores=base_scores,
        baseline=baseline,
        cost_is_distance="realised" in arrays and "cost" not in arrays,
        group=group,
        group_names=group_names,
        is_test=as_split(labels["split"][rows]) if "split" in labels else None,
        feature_names=as_feature_names(labels["feature_names"]) if "feature_names" in labels else (),
        predicted=arrays.get("predicted") if "goal" in arrays else None,
        realised=arrays.get("realised"),
        goal=arrays.get("goal"),
        features=arrays.get("features"),
        reward=source.reward,
        scores={name: scores[rows] for name, scores in source.scores.items()},
        notes=source.notes,
        is_regrouped=source.is_regrouped,
    )


def centred(array: np.ndarray, mask: NDArray[np.bool_]) -> np.ndarray:
    """Return `array` [N, K] or [N, K, F] less each episode's mean over its real candidates. Padding becomes 0."""
    mask = mask.reshape(mask.shape + (1,) * (array.ndim - 2))
    return (array - (array * mask).sum(1, keepdims=True) / mask.sum(1, keepdims=True, dtype=np.float32)) * mask


def real_means(array: np.ndarray, mask: NDArray[np.bool_]) -> np.ndarray:
    """Return the mean [N, F] of `array` [N, K, F] over each episode's real candidates."""
    real = mask.astype(array.dtype)
    return (real[:, None] @ array)[:, 0] / real.sum(1, keepdims=True)


def varies(array: np.ndarray, mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return, for each episode, whether its real candidates differ in `array` [N, K]."""
    return array.max(1, where=mask, initial=-np.inf) > array.min(1, where=mask, initial=np.inf)


def chunks(rows: NDArray[np.intp], array: np.ndarray) -> Iterator[NDArray[np.intp]]:
    """Yield `rows` a few at a time, so that a copy of those rows of `array` is small however long the log is."""
    step = max(1, CHUNK_NUMBERS // array[0].size)
    return (rows[start : start + step] for start in range(0, len(rows), step))


def distances(ends: np.ndarray, goal: np.ndarray) -> np.ndarray:
    """Return the distance [N, K] of each of `ends` [N, K, D] from its `goal` [N, D], in their own precision."""
    offsets = (ends[rows] - goal[rows, None] for rows in chunks(np.arange(len(ends)), ends))
    return np.sqrt(np.concatenate([np.einsum("nkd,nkd->nk", each, each) for each in offsets]))


def _spellings(given: Mapping[str, object]) -> dict[str, str]:
    spelling = {SYNONYMS.get(spelt, spelt): spelt for spelt in given}
    for synonym, name in SYNONYMS.items():
        if synonym in given and name in given:
            raise BadLog(f"`{synonym}` and `{name}` mean the same. Keep one of them.")
    return {name: spelling[name] for name in AXES if name in spelling}


def _check_present(spelling: Mapping[str, str]) -> None:
    names = set(spelling)
    needs = ["features"] if "features" in names or not names & {"predicted", "realised"} else ["predicted", "goal"]
    if not names & {"cost", "success"}:
        needs += ["realised", "goal"] if names & {"predicted", "realised"} else ["cost` or `success"]
    advice = "Give `predicted`, `realised` and `goal`; or `features`, with `cost` or `success`."
    if missing := [name for name in needs if name not in names]:
        raise BadLog(f"`{missing[0]}` is missing; there are only {', '.join(spelling.values())}. {advice}")
    if "realised" in names and "goal" not in names:
        raise BadLog("`goal` is missing, and `realised` means nothing without it.")
    if "feature_names" in names and "features" not in names:
        raise BadLog("There are `feature_names` but no `features`. Give both, or neither.")


def _as_array(array: np.ndarray, name: str) -> np.ndarray:
    is_label = SYNONYMS.get(name, name) in LABELS
    if is_label and array.dtype.kind == "O" and all(isinstance(each, str) for each in array.flat):
        return array.astype(str)  # as a data frame holds its text
    if array.dtype.kind not in ("biufUS" if is_label else "biuf"):
        raise BadLog(f"`{name}` holds {array.dtype}, and must hold {'text or ' if is_label else ''}real numbers.")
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
    """Keep float64, so that small differences between large numbers survive until they are subtracted."""
    array = array.astype(np.float64 if array.dtype.itemsize >= 8 or name == "base_scores" else np.float32, copy=False)
    if not mask.all():
        real = mask.any(1, keepdims=True) if name == "goal" else mask.reshape(mask.shape + (1,) * (array.ndim - 2))
        array = np.where(real, array, 0)
    if not is_in_range(array):
        advice = f"Each must be finite and within ±{LARGEST_VALUE:g}; mark a candidate that has none False in `mask`"
        _refuse_any(~(np.abs(array) <= LARGEST_VALUE), array, name, advice)
    return array


def _refuse_any(wrong: NDArray[np.bool_], array: np.ndarray, name: str, advice: str) -> None:
    if count := np.count_nonzero(wrong):
        first = [int(at) for at in np.unravel_index(wrong.argmax(), wrong.shape)]
        value = str(array[tuple(first)]).replace("nan", "NaN")
        more = f", and {count - 1:,} more are wrong" if count > 1 else ""
        raise BadLog(f"`{name}` holds {value} at {first}{more}. {advice}.")


def _baseline(
    arrays: Mapping[str, np.ndarray], mask: NDArray[np.bool_]
) -> tuple[Literal["base_scores", "distance", "random"], np.ndarray]:
    if "base_scores" in arrays:
        return "base_scores", arrays["base_scores"]
    if "predicted" in arrays and "goal" in arrays:
        return "distance", distances(arrays["predicted"], arrays["goal"]).astype(float) * mask
    return "random", np.zeros(mask.shape)


def _outcomes(arrays: Mapping[str, np.ndarray], objective: Outcome | None) -> tuple[Outcome, Floats, Floats]:
    if objective is None and "cost" in arrays and "success" in arrays:
        raise BadLog("There are both `cost` and `success`. Say which is the objective, with --objective.")
    objective = objective or ("success" if "success" in arrays else "cost")
    if objective not in arrays and not (objective == "cost" and "realised" in arrays):
        raise BadLog(f"The objective is to be {objective}, but there is no `{objective}`.")
    if "cost" in arrays:
        cost = arrays["cost"]
    else:
        cost = distances(arrays["realised"], arrays["goal"]) if "realised" in arrays else 1 - arrays["success"]
    cost = cost.astype(np.float32)
    return objective, arrays["success"] if objective == "success" else -cost, cost
