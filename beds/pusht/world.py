"""PushT's physics, as in gym-pusht: a round finger pushes a T-shaped block. It runs on pymunk 6 and 7.

Points are complex numbers, in pixels, so that a product turns them. A state is four of them: the finger's position and
velocity, the block's centre of gravity, and a unit vector along the block's angle.
"""

import cmath
from collections.abc import Iterable
from itertools import pairwise

import pymunk
from pymunk._chipmunk_cffi import lib as chipmunk

from beds.pusht.shapes import BAR, FINGER_RADIUS, STEM

REACH = 60.0  # a move of 1 aims the finger this many pixels away
TICK, TICKS = 0.01, 10  # a step of the physics in seconds, and how many of them make a move
STIFFNESS, DAMPING = 100, 20  # of the finger's controller
WALLS = ((5, 506), (5, 5), (506, 5), (506, 506), (5, 506))

State = tuple[complex, complex, complex, complex]


def finger_velocity(position: complex, velocity: complex, target: complex) -> complex:
    """Return the finger's velocity during the next tick. The block never slows it."""
    return velocity + TICK * (STIFFNESS * (target - position) - DAMPING * velocity)


class World:
    """One table, which starts in `state`."""

    _position: complex  # of the finger, kept here because reading it from pymunk is slow
    _velocity: complex

    def __init__(self, state: State) -> None:
        self._space = space = pymunk.Space()
        space.damping = 0.0
        space.add(*(pymunk.Segment(space.static_body, start, end, 2) for start, end in pairwise(WALLS)))
        self._finger = pymunk.Body(body_type=pymunk.Body.KINEMATIC)
        self._finger.position = 256, 400  # where gym-pusht adds a body decides the order in which contacts are solved
        space.add(self._finger, pymunk.Circle(self._finger, FINGER_RADIUS))
        self._block = pymunk.Body(1, 2 * pymunk.moment_for_poly(1, BAR))  # gym-pusht counts the bar twice
        bar, stem = pymunk.Poly(self._block, BAR), pymunk.Poly(self._block, STEM)
        self._block.center_of_gravity = (bar.center_of_gravity + stem.center_of_gravity) / 2
        self._block.position = 256, 300
        space.add(self._block, bar, stem)
        self._place(state)
        space.step(TICK)

    def state(self) -> State:
        centre = self._block.local_to_world(self._block.center_of_gravity)
        return self._position, self._velocity, complex(*centre), cmath.rect(1, self._block.angle)

    def run(self, moves: Iterable[complex]) -> State:
        """Make each move, and return the state after the last."""
        position, velocity = self._position, self._velocity
        # pymunk's wrappers of these two calls take longer than the physics, and add nothing that is used here.
        set_velocity, step = chipmunk.cpBodySetVelocity, chipmunk.cpSpaceStep
        finger, space = self._finger._body, self._space._space
        for move in moves:
            target = position + REACH * move
            for _ in range(TICKS):
                velocity = finger_velocity(position, velocity, target)
                set_velocity(finger, (velocity.real, velocity.imag))
                step(space, TICK)
                position += TICK * velocity
        self._position, self._velocity = position, velocity
        return self.state()

    def copy_from(self, other: "World") -> None:
        """Take on the state of `other`, but for its cached contacts, which pymunk does not expose."""
        self._place((-500, 0, 256 + 256j, 1))
        for _ in range(self._space.collision_persistence + 1):  # forget the last rollout's contacts
            chipmunk.cpSpaceStep(self._space._space, TICK)
        self._place(other.state())
        self._block.velocity, self._block.angular_velocity = other._block.velocity, other._block.angular_velocity

    def _place(self, state: State) -> None:
        self._position, self._velocity, centre, facing = state
        finger, block = self._finger, self._block
        finger.position, finger.velocity = (self._position.real, self._position.imag), (0, 0)
        origin = centre - complex(*block.center_of_gravity) * facing
        block.angle = cmath.phase(facing)  # first, since it turns the block about its centre of gravity
        block.position, block.velocity, block.angular_velocity = (origin.real, origin.imag), (0, 0), 0
