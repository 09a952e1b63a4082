from model import estimate, utilities


def fit(train, spec):
    return estimate(train.features, train.values, train.mask)


def score(model, features, mask):
    return utilities(model, features)
