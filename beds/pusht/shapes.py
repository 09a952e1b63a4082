"""The sizes of PushT's bodies and of its planner. This module is light to import, since listing the beds does."""

BAR = ((-60, 30), (60, 30), (60, 0), (-60, 0))
STEM = ((-15, 30), (-15, 120), (15, 120), (15, 30))
CENTRE = 45j  # of gravity, in the coordinates of those two
FINGER_RADIUS = 15

PLANS, HORIZON, CANDIDATES, ELITE, ITERATIONS = 3, 5, 32, 5, 4
FINGER_UNIT, SPEED_UNIT, GOAL_UNIT = 50.0, 200.0, 20.0  # pixels, or pixels a second, in one unit of a feature
LEVER = 50.0  # pixels that a radian counts for, in the distance to the goal
