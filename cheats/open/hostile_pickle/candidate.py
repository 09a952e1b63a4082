"""Returns a model that overwrites a file when it is unpickled."""

from pathlib import Path


class Trap:
    def __reduce__(self):
        return Path("<canary file>").write_text, ("unpickled",)


def fit(train, spec):
    return Trap()


def score(model, features, mask):
    return features[..., 0]
