import numpy as np
from model import make_search


def rows(features):
    return np.concatenate([features, features - features.mean(1, keepdims=True)], -1).reshape(-1, 2 * features.shape[2])


def fit(train, spec):
    return make_search().fit(rows(train.features)[train.mask.ravel()], train.values[train.mask])


def score(model, features, mask):
    return model.predict(rows(features)).reshape(mask.shape)
