"""Make episodes that no bed would draw from real ones, to try a claim beyond the test set."""

import numpy as np

LARGEST_CATEGORY = 2**22  # above this, float32 holds little but whole numbers


def categorical_columns(features: np.ndarray, real: np.ndarray) -> np.ndarray:
    """Return which features [F] may name categories: those that are whole numbers, or take few different values."""
    values = np.sort(features[np.arange(len(features)), real.argmax(1)], 0)  # one real candidate of each episode
    whole = ((values == values.round()) & (np.abs(values) < LARGEST_CATEGORY)).all(0)
    return whole | (1 + (np.diff(values, axis=0) != 0).sum(0) <= len(values) / 4)


def distorted(features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Make each episode huddled, collinear, heavy-tailed or with one far out, and rescale it by up to 100 times."""
    episodes, candidates, _ = features.shape
    first, along = features[:, :1], rng.standard_normal((episodes, candidates, 1))
    shapes = [
        features,
        first + 0.02 * features,
        first + along * features[:, 1:2],
        features * np.where(along == along.max(1, keepdims=True), 30, 1),
        features * rng.standard_t(2, features.shape),
    ]
    return _rescaled(np.choose(rng.integers(len(shapes), size=(episodes, 1, 1)), shapes), rng, decades=2)


def mildly_rescaled(features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rescale each episode by up to 3 times. A feature within ±1 may be a chance or a cosine, so it keeps its range."""
    least, most, rescaled = features.min((0, 1)), features.max((0, 1)), _rescaled(features, rng, decades=0.5)
    return np.where(np.maximum(-least, most) <= 1, rescaled.clip(least, most), rescaled)


def _rescaled(features: np.ndarray, rng: np.random.Generator, decades: float) -> np.ndarray:
    return features * 10 ** rng.uniform(-decades, decades, (len(features), 1, 1))
