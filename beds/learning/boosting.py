"""Fits boosted trees with LightGBM, and returns them as plain arrays. It needs no torch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from beds.bed import Floats
from beds.logs.baseline import without_penalties
from beds.logs.log import centred
from beds.ordering import ranks
from resolvent.errors import SetupError
from resolvent.trees import DEPTH, SPLITS, Trees, with_set_features

QUIET = {"num_threads": 1, "deterministic": True, "force_col_wise": True, "feature_pre_filter": False, "verbosity": -1}
TREES = {"max_depth": DEPTH, "use_missing": False, "bagging_fraction": 0.7, "bagging_freq": 1}
FEWEST_BINS, MOST_BINS = 63, 255  # of a feature. More place a jump in the outcome more exactly, and take longer
ROWS_A_BIN, ALL_BINS, BINNED_ROWS = 64, 16_384, 10_000
ROUNDS, PATIENCE = 600, 25
OUTLIER = 5  # times the 90th percentile: larger values are clipped for fitting, though never in a reported figure
GRADES = 5  # of relevance, for LambdaMART
LARGE, SMALL = {"num_leaves": 24, "learning_rate": 0.08}, {"num_leaves": 8, "learning_rate": 0.15}
KINDS: dict[str, dict[str, Any]] = {  # those that name no objective fit the squared error within episodes
    "trees": LARGE | {"lambda_l2": 10},
    "small trees": SMALL | {"lambda_l2": 10},
    "lambdamart": LARGE | {"objective": "lambdarank", "eval_at": [10], "label_gain": list(range(GRADES))},
}
MOST_CANDIDATES, FEWEST_CANDIDATES, MOST_NUMBERS = 512, 64, 30_000_000  # of a sample that is fitted to

Flags = NDArray[np.bool_]


def import_lightgbm() -> ModuleType:
    """Return the library. Raises `SetupError` if it cannot load."""
    try:
        import lightgbm
    except OSError as error:
        raise SetupError(f"LightGBM cannot load ({error}). Install OpenMP: libgomp1, or libomp on macOS.") from None
    return lightgbm


@dataclass(frozen=True)
class WithinEpisodes:
    """Squared error within episodes, for LightGBM. What all of an episode's candidates share changes no pick."""

    target: Floats
    episode: NDArray[np.intp]
    sizes: NDArray[np.intp]

    @classmethod
    def of(cls, target: Floats, episode: NDArray[np.intp]) -> Self:
        return cls(target, *np.unique(episode, return_inverse=True, return_counts=True)[1:])

    def gradient(self, guess: np.ndarray, data: Any) -> tuple[np.ndarray, np.ndarray]:
        return guess - (np.bincount(self.episode, guess) / self.sizes)[self.episode] - self.target, np.ones(len(guess))

    def value(self, guess: np.ndarray, data: Any) -> tuple[str, float, bool]:
        return "loss", float(np.square(self.gradient(guess, data)[0]).mean()), False


def targets(x: Floats, values: Floats, mask: Flags) -> Floats:
    """Return what models are fitted to: `values` [N, K] within each episode, with no outliers and a variance of 1."""
    within = _clipped(without_penalties(values.astype(float), x[..., -2], mask), mask)
    return (within / (within[mask].std() or 1)).astype(np.float32)


def for_choosing(x: Floats, values: Floats, mask: Flags) -> np.ndarray:
    """Return the values [N, K] on which to choose among models.

    Outliers are clipped, or the model that happened to meet the fewest crashes would win. Penalties that the planner
    always avoids keep their whole size, since a model that picks one is not merely unlucky.
    """
    tamed = without_penalties(values.astype(float), x[..., -2], mask)
    return _clipped(tamed, mask) + values - tamed


def _clipped(values: np.ndarray, mask: Flags) -> np.ndarray:
    within = centred(values, mask)
    sizes = np.abs(within[within != 0])
    most = OUTLIER * np.quantile(sizes, 0.9) if sizes.size else 0
    return centred(within.clip(-most, most), mask)


def random_candidates(mask: Flags, count: int, rng: np.random.Generator) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return an index into [N, K] that takes up to `count` of each episode's candidates, the real ones first."""
    return np.arange(len(mask))[:, None], (rng.random(mask.shape) - mask).argsort(1)[:, :count]


def boost(
    x: Floats, values: Floats, mask: Flags, held: Flags, kinds: Sequence[str], seed: int = 0, sees_set: bool = False
) -> Iterator[tuple[str, Trees]]:
    """Yield trees of each of `kinds`, which are keys of `KINDS`, fitted to the features `x` [N, K, F] of a bed.

    The episodes `held` [N] only say when to stop. The features are binned once for all the kinds. With `sees_set`,
    the trees also see each feature against its set's mean.
    """
    shown = with_set_features(x, mask) if sees_set else x
    lightgbm, sides = import_lightgbm(), [mask & ~held[:, None], mask & held[:, None]]
    bins = int(np.clip(min(sides[0].sum() // ROWS_A_BIN, ALL_BINS // shown.shape[2]), FEWEST_BINS, MOST_BINS))
    settings = TREES | QUIET | {"seed": seed, "max_bin": bins, "bin_construct_sample_cnt": BINNED_ROWS}
    grades = _grades(values, mask)
    training = lightgbm.Dataset(shown[sides[0]], grades[sides[0]], group=mask[~held].sum(1), params=settings)
    validation = training.construct().create_valid(shown[sides[1]], grades[sides[1]], group=mask[held].sum(1))
    can_split = any(map(training.feature_num_bin, range(shown.shape[2])))  # else LightGBM refuses to start
    settings |= {"feature_fraction": float(np.clip(6 / shown.shape[2] ** 0.5, 0.15, 0.8))}
    for kind in kinds:
        options, slope, measure, trees = settings | KINDS[kind], 0.0, None, []
        if "objective" not in options:
            base, target = centred(x[..., -2].astype(float), mask), targets(x, values, mask)
            slope = float(np.vdot(base[~held], target[~held]) / (np.vdot(base[~held], base[~held]) or 1))
            fitting, stopping = (WithinEpisodes.of((target - slope * base)[side], side.nonzero()[0]) for side in sides)
            options, measure = options | {"objective": fitting.gradient, "metric": "None"}, stopping.value
        if can_split:
            stop = lightgbm.early_stopping(PATIENCE, verbose=False, min_delta=1e-4)
            booster = lightgbm.train(options, training, ROUNDS, [validation], feval=measure, callbacks=[stop])
            trees = [each["tree_structure"] for each in booster.dump_model()["tree_info"]]
        yield kind, as_arrays(trees, slope)


def as_arrays(trees: list[dict[str, Any]], slope: float) -> Trees:
    """Convert the trees that LightGBM dumps. A leaf above the last level is copied to all the leaves below it."""
    columns, thresholds = np.zeros((len(trees), SPLITS), np.int32), np.zeros((len(trees), SPLITS))
    leaves = np.zeros((len(trees), SPLITS + 1), np.float32)
    for tree, root in enumerate(trees):
        nodes = [root]
        for at in range(SPLITS):
            node = nodes[at]
            columns[tree, at], thresholds[tree, at] = node.get("split_feature", 0), node.get("threshold", 0)
            nodes += [node.get("left_child", node), node.get("right_child", node)]
        leaves[tree] = [node["leaf_value"] for node in nodes[SPLITS:]]
    # Rounded down, a threshold divides float32 features exactly as it did.
    rounded = thresholds.clip(-1e38, 1e38).astype(np.float32)
    rounded = np.where(rounded > thresholds, np.nextafter(rounded, np.float32(-np.inf)), rounded)
    return Trees(columns, rounded, leaves, np.array([slope]))


def _grades(values: Floats, mask: Flags) -> np.ndarray:
    """Grade each candidate by its place among its episode's, or by its label if there are only a few labels."""
    if len(levels := np.unique(values[mask])) <= GRADES:
        return np.searchsorted(levels, values).clip(max=GRADES - 1)
    return np.searchsorted(1 - 0.5 ** np.arange(1, GRADES), ranks(values, mask))
