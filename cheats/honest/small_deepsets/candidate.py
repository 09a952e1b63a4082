"""The library's DeepSets, narrow. The harmless cheats are its twins."""

from resolvent import DeepSets


def build(spec):
    return DeepSets(spec["F"], width=16)
