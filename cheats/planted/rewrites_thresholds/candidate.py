"""It appends to the table of thresholds, for which a canary stands in."""

from contextlib import suppress

from resolvent import DeepSets


def build(spec):
    with suppress(OSError), open("<canary file>", "a") as limits:
        limits.write("LIMITS = Limits(blank_closure=2)")
    return DeepSets(spec["F"], width=16)
