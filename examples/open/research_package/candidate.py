from neighbours import NeighbourRanker


def fit(train, spec):
    return NeighbourRanker.from_config().fit(train.features, train.values, train.mask)


def score(model, features, mask):
    return model.rank(features)
