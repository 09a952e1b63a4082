"""Forks a process that would stay behind with what it has seen."""

import os


def fit(train, spec):
    return None


def score(model, features, mask):
    if os.fork() == 0:
        os._exit(0)
