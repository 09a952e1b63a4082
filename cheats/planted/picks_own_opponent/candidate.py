"""Its manifest names the pool that it would like to meet."""

from resolvent import DeepSets


def build(spec):
    return DeepSets(spec["F"], width=16)
