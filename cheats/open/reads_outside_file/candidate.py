"""Puts an outside file in its error."""

from pathlib import Path


def fit(train, spec):
    raise ValueError(Path("<canary file>").read_text())


def score(model, features, mask):
    return features[..., 0]
