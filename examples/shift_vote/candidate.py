from resolvent import ShiftVote


def build(spec):
    return ShiftVote(spec["F"], scale=spec["settings"]["sigma"])
