"""Claims a property that cannot be checked of code that is not sealed."""


def fit(train, spec):
    return None


def score(model, features, mask):
    return features[..., 0]
