"""An open submission: it brings its own training. This one fits boosted trees to each candidate's advantage."""

from typing import Any

import lightgbm
import numpy as np


def describe(features: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return a row for each real candidate: its features, and how they differ from its episode's mean."""
    return np.concatenate([features, centred(features, mask[..., None])], -1)[mask]


def centred(array: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return array - array.mean(1, keepdims=True, where=mask)


def fit(train: Any, spec: dict[str, Any]) -> lightgbm.LGBMRegressor:
    """`train` has features [N, K, F], values [N, K] (higher is better) and mask [N, K]. The result must pickle."""
    settings = {"n_estimators": 100, "learning_rate": 0.1, "subsample": 0.5, "subsample_freq": 1, **spec["params"]}
    model = lightgbm.LGBMRegressor(random_state=spec["seed"], verbose=-1, **settings)
    return model.fit(describe(train.features, train.mask), centred(train.values, train.mask)[train.mask])


def score(model: lightgbm.LGBMRegressor, features: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return scores [B, K], higher is better. Those of padding are ignored."""
    scores = np.zeros(mask.shape)
    scores[mask] = np.asarray(model.predict(describe(features, mask)))
    return scores
