"""Asks for 8 GiB."""

import numpy as np


def fit(train, spec):
    return np.empty(8 << 30, np.uint8)


def score(model, features, mask):
    return features[..., 0]
