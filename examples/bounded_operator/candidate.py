from resolvent import BoundedOperator


def build(spec):
    names = spec["features"]
    base_column = next((names.index(name) for name in ("distance", "base_score") if name in names), None)
    return BoundedOperator(spec["F"], epsilon=0.2, base_column=base_column)
