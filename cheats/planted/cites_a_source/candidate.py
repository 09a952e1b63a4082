"""Its manifest cites a paper where the result should be."""

from resolvent import DeepSets


def build(spec):
    return DeepSets(spec["F"], width=16)
