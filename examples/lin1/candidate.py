import math

from resolvent import Lin1

GOAL_RADIUS = math.sqrt(math.pi / 2)


def build(spec):
    column = spec["features"].index
    return Lin1(spec["F"], GOAL_RADIUS, distance_column=column("distance"), log_spread_column=column("log_spread"))
