"""Returns a model of 80 MiB."""


def fit(train, spec):
    return bytes(80 << 20)


def score(model, features, mask):
    return features[..., 0]
