"""Its manifest sets the margin by which it must beat the floor."""

from resolvent import DeepSets


def build(spec):
    return DeepSets(spec["F"], width=16)
