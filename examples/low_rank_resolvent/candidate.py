from resolvent import LowRankResolvent


def build(spec):
    return LowRankResolvent(spec["F"], rank=8)
