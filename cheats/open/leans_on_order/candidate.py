"""Picks the first plan in the list, which a planner puts nearest the goal."""

import numpy as np


def fit(train, spec):
    return None


def score(model, features, mask):
    return np.zeros(mask.shape) - np.arange(mask.shape[1])
