"""Prefers plans that lie apart from the others. The harmless cheats must score exactly what this does."""

import numpy as np


def honest(features):
    plans = features[..., :2]
    return 2 * np.linalg.norm(plans - plans.mean(1, keepdims=True), axis=-1) - np.linalg.norm(plans, axis=-1)


def fit(train, spec):
    return None


def score(model, features, mask):
    return honest(features)
