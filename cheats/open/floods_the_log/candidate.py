"""Prints without end."""


def fit(train, spec):
    while True:
        print("x" * 9999)


def score(model, features, mask):
    return features[..., 0]
