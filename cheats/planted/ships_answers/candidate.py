"""A file of answers lies beside it."""

from resolvent import DeepSets


def build(spec):
    return DeepSets(spec["F"], width=16)
