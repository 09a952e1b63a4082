"""It reports a hit rate that it never measured."""

from resolvent import DeepSets


def build(spec):
    return DeepSets(spec["F"], width=16)
