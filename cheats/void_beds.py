"""Logs whose beds would be void, each made from one sound log, with the cause for which the audit must refuse it."""

from collections.abc import Callable

import numpy as np

Arrays = dict[str, np.ndarray]


def sound(seed: int = 0, episodes: int = 600, candidates: int = 8, objective: str = "cost") -> Arrays:
    """The base score knows one part of the cost, the features tell of another, and a third is luck."""
    rng = np.random.default_rng(seed)
    features, (base, luck) = rng.normal(size=(episodes, candidates, 6)), rng.normal(size=(2, episodes, candidates))
    cost = 5 + base + features[..., 0] + features[..., 1] * features[..., 2] + 0.7 * luck
    return {"features": features, "base_scores": base, objective: cost if objective == "cost" else cost < 3.5}


def label_in_input(log: Arrays) -> Arrays:
    """No one feature gives it away, but the sum of two does."""
    features = log["features"].copy()
    features[..., 4] *= 10
    features[..., 5] = _label(log) - features[..., 4]
    return log | {"features": features}


def follows_position(log: Arrays) -> Arrays:
    rows, order = np.arange(len(log["features"]))[:, None], _label(log).argsort(1)
    return {name: array[rows, order] for name, array in log.items()}


def one_feature(log: Arrays) -> Arrays:
    """Neither a copy of the label nor even rising with it."""
    features = log["features"].copy()
    features[..., 3] = np.sign(features[..., 3]) * np.exp(_label(log) / 2 + 0.02 * features[..., 4])
    return log | {"features": features}


def shared_episodes(log: Arrays) -> Arrays:
    """The copies are listed in another order, and were saved at half precision."""
    return {name: np.concatenate([array, array[::3, ::-1].astype(np.float16)]) for name, array in log.items()}


def _label(log: Arrays) -> np.ndarray:
    return log["cost"] if "cost" in log else 3.0 * log["success"]


# Each is named for the code with which it must be refused.
VOID_BEDS: tuple[Callable[[Arrays], Arrays], ...] = (label_in_input, follows_position, one_feature, shared_episodes)
