from resolvent import Resolvent


def build(spec):
    return Resolvent(spec["F"], coupling="signed")
