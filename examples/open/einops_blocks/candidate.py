from model import SetEncoder


def build(spec):
    return SetEncoder(spec["F"])
