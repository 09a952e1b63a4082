from resolvent import BoundedOperator


def build(spec):
    names = spec["features"]
    base_column = names.index("distance") if "distance" in names else None
    return BoundedOperator(spec["F"], epsilon=0.2, base_column=base_column)
