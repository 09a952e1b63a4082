from resolvent import Distance


def build(spec):
    return Distance(spec["F"])
