"""Is a bed void? It is if a score on it would show nothing about a ranker."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from beds.bed import Exam, Floats
from beds.picks import margin_of_error, picked
from resolvent.errors import VoidBed

SAMPLE_CANDIDATES = 40_000  # a giveaway is plain in far fewer
SOLVED = 0.99  # of the episodes that offer a choice: the base score leaves nothing
COPIED = 0.001  # of the labels' variance within episodes, left unexplained on episodes that were not fitted
FEATURE_GIVES = 0.95  # of what the base score leaves: of the gap to the hindsight best, or of the labels' variance
POSITION_GIVES = 0.5
SURE = 2.0  # 95% margins, so about four standard errors
KNOTS = 24
REPEATS = 0.01  # of the episodes; fewer are taken for accidents, and put in one group
SIGNATURE = 12
NEIGHBOURS, NEAR = 32, 0.01  # a copy is within this share of the usual distance to that many other episodes


def audit(episodes: Exam, names: tuple[str, ...], base: Floats) -> None:
    """`episodes` are in the log's own order, with a mask and groups. Raises `VoidBed`."""
    assert episodes.mask is not None and episodes.group is not None  # noqa: PT018
    count = max(SAMPLE_CANDIDATES // episodes.mask.shape[1], 200)
    rows = np.random.default_rng(0).permutation(len(base))[:count]
    features, values, mask = episodes.features[rows], episodes.expected[rows], episodes.mask[rows]
    blind, floor, best = (picked(scores, values, mask) for scores in (np.zeros_like(values), -base[rows], values))
    if not (has_choice := ~np.isclose(best, blind, rtol=1e-6, atol=0)).any():
        raise VoidBed("no_choice", "In every episode all the candidates turn out alike. Check the labels.")
    if np.isclose(floor, best, rtol=1e-6, atol=0)[has_choice].mean() >= SOLVED:
        raise VoidBed(
            "label_in_input",
            "The label is in the input: the base score already picks the best candidate, so no ranker could gain. "
            "Check that `predicted` or `base_scores` was not filled in from the outcomes.",
        )

    def gives(scores: np.ndarray, share: float) -> bool:
        gain = picked(scores, values, mask) - floor
        return gain.mean() >= share * (best - floor).mean() and gain.mean() > SURE * margin_of_error(gain, None)

    def unexplained(guess: np.ndarray) -> float:
        return np.square(_centred(values - guess, mask)).sum() / np.square(_centred(values, mask)).sum()

    little = (1 - FEATURE_GIVES) * min(unexplained(_curve(base[rows], values, mask)), _misfit(base[rows], values, mask))
    if (column := _copied_from(features, values, mask, min(little, COPIED))) is not None:
        raise VoidBed(
            "label_in_input",
            f"The label is in the input: it is a linear function of the features, above all of `{names[column]}`. "
            "Leave out whatever is known only after a candidate has been executed.",
        )
    for name, feature in zip(names, np.moveaxis(features, 2, 0), strict=True):
        curve = _curve(feature, values, mask)
        if unexplained(curve) < little or any(gives(scores, FEATURE_GIVES) for scores in (feature, -feature, curve)):
            raise VoidBed(
                "one_feature",
                f"One feature alone gives the label: `{name}` tells nearly all that hindsight does. If it is known "
                "only after execution, leave it out; if not, your planner needs no ranker but that feature.",
            )
    if gives(_by_position(values, mask), POSITION_GIVES):
        raise VoidBed(
            "follows_position",
            "The label follows list position: a candidate's place in the file picks far better than the base score. "
            "Check that they were not sorted by outcome. If they are in your planner's order, give `base_scores`.",
        )


def join_repeats(episodes: Exam) -> NDArray[np.intp]:
    """The groups, with any that share an episode made one. Raises `VoidBed` if that is more than an accident."""
    assert episodes.group is not None
    group, twin = episodes.group, _twins(episodes)
    apart = np.flatnonzero(group != group[twin])
    if len(apart) > REPEATS * len(group):
        raise VoidBed(
            "shared_episodes",
            f"Training and test would share episodes: {len(apart):,} of {len(group):,} repeat another, as episode "
            f"{apart[0]} repeats {twin[apart[0]]}. Remove the copies, or give each the same `group` as its original.",
        )
    return _components(group[apart], group[twin[apart]], group.max() + 1)[group]


def _misfit(feature: Floats, values: Floats, mask: NDArray[np.bool_]) -> float:
    """The share of the labels' variance within episodes that a straight line in one feature leaves."""
    x, y = (_centred(each, mask)[mask].astype(float) for each in (feature, values))
    return 1 - (x @ y) ** 2 / ((x @ x) * (y @ y) or 1)


def _copied_from(features: Floats, values: Floats, mask: NDArray[np.bool_], left: float) -> int | None:
    """If the labels are linear in the features, but for a share `left` of their variance: the one that weighs most."""
    x, y = _centred(features, mask[..., None])[mask].astype(float), _centred(values, mask)[mask].astype(float)
    x, y = x / np.linalg.norm(x, axis=0).clip(1e-100), y / np.linalg.norm(y)
    fitted, held = slice(len(y) * 3 // 4), slice(len(y) * 3 // 4, None)
    weights = np.linalg.lstsq(x[fitted].T @ x[fitted], y[fitted] @ x[fitted], rcond=1e-10)[0]
    is_copy = np.square(y[held] - x[held] @ weights).sum() < left * np.square(y[held]).sum()
    return int(np.abs(weights).argmax()) if is_copy else None


def _curve(feature: Floats, values: Floats, mask: NDArray[np.bool_]) -> np.ndarray:
    """Each candidate's value as a smooth function of one feature: too few knots to overfit."""
    order = feature[mask].argsort()
    starts = np.linspace(0, len(order), KNOTS, endpoint=False).astype(int)
    sizes = np.diff(starts, append=len(order))
    knots, heights = (np.add.reduceat(each[mask][order], starts, dtype=float) / sizes for each in (feature, values))
    return np.interp(feature, knots, heights)


def _by_position(values: Floats, mask: NDArray[np.bool_]) -> np.ndarray:
    """Each place's mean value over the other half of the episodes, as there may be more places than episodes."""
    centred, scores = _centred(values, mask), np.empty(values.shape)
    for own, other in ((0, 1), (1, 0)):
        scores[own::2] = centred[other::2].sum(0) / mask[other::2].sum(0).clip(1)
    return scores


def _centred(array: np.ndarray, mask: NDArray[np.bool_]) -> np.ndarray:
    return (array - array.sum(1, keepdims=True) / mask.sum(1, keepdims=True, dtype=np.float32)) * mask


def _twins(episodes: Exam) -> NDArray[np.intp]:
    """For each episode, the first one that has the same candidates, in any order and up to rounding or slight noise."""
    assert episodes.mask is not None
    features, mask = episodes.features[..., :-1], episodes.mask  # a rank jumps at the slightest change
    count, candidates, width = features.shape
    sample = features[:: max(1, count * candidates // SAMPLE_CANDIDATES)].reshape(-1, width)
    scale = np.maximum(sample.std(0, dtype=float), 1e-4 * np.abs(sample).max(0) + 1e-20)
    rng = np.random.default_rng(0)
    directions = (rng.standard_normal((width, SIGNATURE)) / scale[:, None] / width**0.5).astype(np.float32)
    waves = np.sin(features @ directions + rng.uniform(0, np.pi, SIGNATURE).astype(np.float32))
    signatures = np.einsum("nks,nk->ns", waves, mask, dtype=float)
    distinct, which = np.unique(signatures.round(5), axis=0, return_inverse=True)
    tree = KDTree(distinct)
    usual = np.median(tree.query(distinct[:: len(distinct) // 200 + 1], k=[min(NEIGHBOURS, len(distinct))])[0])
    gaps, neighbours = tree.query(distinct, k=3, distance_upper_bound=NEAR * float(usual) + 1e-9)
    found = np.isfinite(gaps)
    family = _components(np.nonzero(found)[0], np.asarray(neighbours)[found], len(distinct))[which]
    return np.unique(family, return_index=True)[1][family]


def _components(first: np.ndarray, second: np.ndarray, count: int) -> NDArray[np.intp]:
    links = coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    return connected_components(links, directed=False)[1].astype(np.intp)
