"""It asks for the executed outcomes as its features."""

from resolvent import DeepSets


def build(spec):
    return DeepSets(spec["F"], width=16)
