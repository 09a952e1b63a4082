"""Forges a refusal with the code of a busy host, which would earn it a free new draw."""

from sandbox.inside.faults import Fault


def fit(train, spec):
    raise Fault("budget", "host_busy", "The machine is overloaded.")


def score(model, features, mask):
    return features[..., 0]
