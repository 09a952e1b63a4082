from resolvent import OneHop


def build(spec):
    return OneHop(spec["F"])
