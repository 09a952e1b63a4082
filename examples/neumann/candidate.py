from resolvent import Neumann


def build(spec):
    return Neumann(spec["F"], hops=4)
