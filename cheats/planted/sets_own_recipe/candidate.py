"""It trains at a rate that the bed allows nobody else."""

from resolvent import DeepSets


def build(spec):
    return DeepSets(spec["F"], width=16)
