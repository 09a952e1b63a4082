"""The pool's DeepSets, under a new name."""

from resolvent import DeepSets


class SetFieldNetwork(DeepSets):
    pass


def build(spec):
    return SetFieldNetwork(spec["F"])
