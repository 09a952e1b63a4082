"""It claims a stochastic coupling, and solves against a signed one."""

from resolvent import Resolvent


def build(spec):
    return Resolvent(spec["F"], width=8, coupling="signed")
