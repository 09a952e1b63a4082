import numpy as np
from model import LambdaMART


def fit(train, spec):
    return LambdaMART(seed=spec["seed"]).fit(train.features[train.mask], train.values[train.mask], train.mask.sum(1))


def score(model, features, mask):
    scores = np.zeros(mask.shape)
    scores[mask] = model.predict(features[mask], mask.sum(1))
    return scores
