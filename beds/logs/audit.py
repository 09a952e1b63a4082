"""Refuses a log whose bed would be void, meaning that a score on it would show nothing about a ranker."""

import numpy as np
from numpy.typing import NDArray

from beds.bed import Floats
from beds.intervals import estimate
from beds.logs.log import Log, centred, varies
from resolvent.errors import VoidBed
from resolvent.objectives.base import picked

SAMPLE_CANDIDATES = 40_000  # a giveaway is plain in far fewer
SOLVED = 0.99  # the share of episodes with a choice in which the base score may pick the best candidate
COPIED = 0.001  # the share of the labels' variance within episodes that a linear fit must leave unexplained
GIVES = 0.95  # the share of what the base score leaves that one feature, or the list position, may take
GRID = 0.9  # the share of a feature's variance within episodes that position explains, if the list is a fixed grid
SURE = 4  # standard errors
KNOTS = 24
REPEATS = 0.01  # the share of episodes that may be copies by accident


def audit(log: Log, features: Floats, names: tuple[str, ...]) -> None:
    """Check that `features` [N, K, F], as a ranker would see them, do not give away the labels. Raises `VoidBed`."""
    if not (has_choice := varies(log.values, log.mask)).any():
        raise VoidBed("no_choice", "In every episode all the candidates turn out alike. Check the labels.")
    count = max(SAMPLE_CANDIDATES // log.mask.shape[1], 200)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(has_choice))[:count]
    features, values, mask = features[rows], log.values[rows], log.mask[rows]
    base = features[..., -2]
    floor, best = picked(-base, values, mask), picked(values, values, mask)
    if np.isclose(floor, best, rtol=1e-6, atol=0).mean() >= SOLVED:
        raise VoidBed(
            "label_in_input",
            "The label is in the input: the base score already picks the best candidate, so no ranker could gain. "
            "Check that `predicted` or `base_scores` was not filled in from the outcomes.",
        )
    if len(rows) < KNOTS:  # any feature can fit so few episodes
        return

    # A feature that all of an episode's candidates share cannot tell them apart.
    first = features[np.arange(len(rows)), mask.argmax(1), None]
    varied = np.flatnonzero(((features != first) & mask[..., None]).any((0, 1)))
    columns = np.ascontiguousarray(np.moveaxis(features, 2, 0)[varied])  # [varied, N, K]
    variance = np.square(centred(values, mask)).sum()

    def gives(scores: np.ndarray) -> bool:
        gain = picked(scores, values, mask) - floor
        return gain.mean() >= GIVES * (best - floor).mean() and estimate(gain).at_least(SURE) > 0

    def unexplained(guess: np.ndarray) -> float:
        return np.square(centred(values - guess, mask)).sum() / variance

    little = (1 - GIVES) * min(unexplained(_curve(base, values, mask)), _misfit(base, values, mask))
    if (column := _copied_from(columns, values, mask, min(little, COPIED))) is not None:
        raise VoidBed(
            "label_in_input",
            "The label is in the input: it is a linear function of the features, above all of "
            f"`{names[varied[column]]}`. Leave out whatever is known only after a candidate has been executed.",
        )
    for name, feature in zip((names[at] for at in varied), columns, strict=True):
        curve = _curve(feature, values, mask)
        if unexplained(curve) < little or any(gives(scores) for scores in (feature, -feature, curve)):
            raise VoidBed(
                "one_feature",
                f"One feature alone gives the label: `{name}` tells nearly all that hindsight does. If it is known "
                "only after execution, leave it out; if not, your planner needs no ranker but that feature.",
            )
    if gives(_by_position(values, mask)) and not _is_grid(features[..., :-2], mask):
        raise VoidBed(
            "follows_position",
            "The label follows list position: a candidate's place in the file tells nearly all that hindsight does. "
            "Check that the candidates were not sorted, or made, from their outcomes. If their order means nothing, "
            "shuffle each episode's candidates.",
        )


def refuse_copies(log: Log, original: NDArray[np.intp]) -> None:
    """Raise `VoidBed` if many episodes are copies, outcomes and all, of their `original` in another group."""
    group = np.arange(len(original)) if log.group is None else log.group
    apart = np.flatnonzero(group != group[original])
    if len(apart) <= REPEATS * len(group):
        return
    ours, theirs = np.sort(log.values[apart], 1), np.sort(log.values[original[apart]], 1)
    is_copy = np.abs(ours - theirs).max(1) <= 0.01 * np.ptp(ours, axis=1)
    if is_copy.mean() > 0.9:  # otherwise they are new trials of one start, which only need to share a group
        first = apart[is_copy.argmax()]
        raise VoidBed(
            "shared_episodes",
            f"Training and test would share episodes: {len(apart):,} of {len(group):,} repeat another, as episode "
            f"{log.rows[first]} repeats {log.rows[original[first]]}. Remove the copies, or give each the same `group` "
            "as its original.",
        )


def _is_grid(features: Floats, mask: NDArray[np.bool_]) -> bool:
    """Return whether each place in the list holds the same action in every episode, to judge by some feature."""
    within = centred(features, mask)
    by_place = np.square(within.sum(0, dtype=float)) / mask.sum(0).clip(1)[:, None]
    varied = np.array([varies(column, mask).any() for column in np.moveaxis(features, 2, 0)])
    return bool((varied & (by_place.sum(0) > GRID * np.square(within).sum((0, 1), dtype=float))).any())


def _misfit(feature: Floats, values: Floats, mask: NDArray[np.bool_]) -> float:
    """Return the share of the labels' variance within episodes that a straight line in one feature leaves."""
    x, y = (centred(each, mask)[mask].astype(float) for each in (feature, values))
    return 1 - (x @ y) ** 2 / ((x @ x) * (y @ y) or 1)


def _copied_from(columns: Floats, values: Floats, mask: NDArray[np.bool_], left: float) -> int | None:
    """Return the column that weighs most in a linear fit, if the fit leaves under `left` of the labels' variance."""
    if not len(columns):
        return None
    x, y = np.array([centred(each, mask)[mask] for each in columns], float).T, centred(values, mask)[mask].astype(float)
    x /= np.sqrt(np.einsum("rc,rc->c", x, x)).clip(1e-100)
    y /= np.linalg.norm(y)
    fitted, held = slice(len(y) * 3 // 4), slice(len(y) * 3 // 4, None)
    weights = np.linalg.lstsq(x[fitted].T @ x[fitted], y[fitted] @ x[fitted], rcond=1e-10)[0]
    is_copy = np.square(y[held] - x[held] @ weights).sum() < left * np.square(y[held]).sum()
    return int(np.abs(weights).argmax()) if is_copy else None


def _curve(feature: Floats, values: Floats, mask: NDArray[np.bool_]) -> np.ndarray:
    """Fit each candidate's value as a smooth function of one feature, with too few knots to overfit."""
    order = feature[mask].argsort()
    starts = np.linspace(0, len(order), KNOTS, endpoint=False).astype(int)
    sizes = np.diff(starts, append=len(order))
    knots, heights = (np.add.reduceat(each[mask][order], starts, dtype=float) / sizes for each in (feature, values))
    return np.interp(feature, knots, heights)


def _by_position(values: Floats, mask: NDArray[np.bool_]) -> np.ndarray:
    """Score each place in the list by its mean value in the other half of the episodes."""
    within, scores = centred(values, mask), np.empty(values.shape)
    for own, other in ((0, 1), (1, 0)):
        scores[own::2] = within[other::2].sum(0) / mask[other::2].sum(0).clip(1)
    return scores
