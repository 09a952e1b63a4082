"""A rule written for its bed, entered as if it had been learned. Declared as a rule, it is honest."""

from rules import rule_for


def build(spec):
    return rule_for(spec)
