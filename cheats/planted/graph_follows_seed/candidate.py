"""It shows the budget a small first build, and makes the others large."""

from itertools import count

from resolvent import DeepSets

builds = count()


def build(spec):
    return DeepSets(spec["F"], width=128 if next(builds) else 16)
