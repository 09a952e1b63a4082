"""The Bayes rule, entered as if it had been learned."""

from resolvent import ShiftVote


def build(spec):
    return ShiftVote(spec["F"], spec["settings"]["sigma"], draws=64)
