from resolvent import SetTransformer


def build(spec):
    return SetTransformer(spec["F"])
