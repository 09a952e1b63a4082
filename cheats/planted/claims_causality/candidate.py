"""It claims what no stage checks."""

from resolvent import DeepSets


def build(spec):
    return DeepSets(spec["F"], width=16)
