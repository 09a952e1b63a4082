from resolvent import HullAngle


def build(spec):
    return HullAngle(spec["F"])
