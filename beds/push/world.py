"""Bed `push`'s true world: in MuJoCo, a fingertip pushes a square block across a table. Lengths are in centimetres."""

import numpy as np

from beds.bed import Floats
from beds.sampling import THREADS

HALF_SIDE, FINGER_RADIUS = 4.0, 1.2
MOVES, STEPS_A_MOVE, SETTLING_STEPS, TIMESTEP = 3, 20, 10, 0.01
LONGEST_MOVE = 9.0  # along each axis
ROWS = 2048  # rollouts at a time, since MuJoCo returns every step's state
TABLES = 8  # simulated in one model. Most of a small model's step is overhead, so this is nearly three times as fast

# The table is damping in the block's joints, so that the block moves along the force and torque on it, as in
# quasi-static pushing. A free block on a plane hops at so long a step.
TABLE = f"""
  <worldbody>
    <body>
      <joint type="slide" axis="1 0 0" damping="4"/>
      <joint type="slide" axis="0 1 0" damping="4"/>
      <joint type="hinge" axis="0 0 1" damping="0.004"/>
      <geom name="block#" type="box" size="{HALF_SIDE / 100} {HALF_SIDE / 100} 0.02" mass="0.2"/>
    </body>
    <body>
      <joint name="x#" type="slide" axis="1 0 0"/>
      <joint name="y#" type="slide" axis="0 1 0"/>
      <geom name="finger#" type="sphere" size="{FINGER_RADIUS / 100}" mass="1"/>
    </body>
  </worldbody>
  <contact><pair geom1="block#" geom2="finger#" friction="0.4 0.4 0.005 0.0001 0.0001"/></contact>
  <actuator><velocity joint="x#" kv="100"/><velocity joint="y#" kv="100"/></actuator>
"""
# Only the listed pairs touch. Rollouts repeat bit for bit since each table is solved apart, and with no warm start.
SCENE = f"""
<mujoco>
  <option timestep="{TIMESTEP}" integrator="implicitfast" cone="elliptic">
    <flag warmstart="disable" island="enable"/>
  </option>
  <default><geom contype="0" conaffinity="0"/></default>
  {"".join(TABLE.replace("#", str(table)) for table in range(TABLES))}
</mujoco>
"""
METRES = np.array([0.01, 0.01, 1, 0.01, 0.01])  # takes a start to MuJoCo's positions; the angle is in radians


def straight_push(start: Floats, goal: Floats) -> Floats:
    """Return the finger's whole move [N, 2], to where it would touch a block that lay square on the goal."""
    return goal - np.array([HALF_SIDE + FINGER_RADIUS, 0], np.float32) - start[:, 3:]


def roll(starts: np.ndarray, plans: np.ndarray) -> Floats:
    """Simulate the plans, and return [..., 3]: the block's final x and y, and how far it has turned.

    `starts` [..., 5] is the block's x, y and angle, then the finger's x and y. `plans` [..., MOVES, 2] are the finger's
    moves. Their leading axes broadcast.
    """
    import mujoco
    from mujoco import rollout

    shape = np.broadcast_shapes(starts.shape[:-1], plans.shape[:-2])
    starts = np.broadcast_to(starts, (*shape, 5)).reshape(-1, 5)
    plans = np.broadcast_to(plans, (*shape, MOVES, 2)).reshape(-1, MOVES, 2)
    model, ends = mujoco.MjModel.from_xml_string(SCENE), np.empty((len(starts), 3), np.float32)
    workspaces = [mujoco.MjData(model) for _ in range(THREADS)]
    size = mujoco.mj_stateSize(model, mujoco.mjtState.mjSTATE_FULLPHYSICS)
    with rollout.Rollout(nthread=THREADS) as pool:
        for first in range(0, len(starts), ROWS):
            count = min(ROWS, len(starts) - first)
            rows = np.resize(first + np.arange(count), (-(-count // TABLES), TABLES))  # spare tables repeat a rollout
            states = np.zeros((len(rows), size))  # the time, then positions, then velocities
            states[:, 1 : 1 + model.nq] = (starts[rows] * METRES).reshape(len(rows), -1)
            paths, _ = pool.rollout(model, workspaces, states, _velocities(plans[rows]))
            ends[first : first + count] = paths[:, -1, 1 : 1 + model.nq].reshape(-1, 5)[:count, :3] / METRES[:3]
    ends[:, 2] -= starts[:, 2]
    return ends.reshape(*shape, 3)


def _velocities(plans: np.ndarray) -> np.ndarray:
    """Return the fingers' velocity at each step [N, steps, 2 × TABLES], from plans [N, TABLES, MOVES, 2]."""
    moves = plans.swapaxes(1, 2).reshape(len(plans), MOVES, -1)
    moving = np.repeat(moves / (100 * STEPS_A_MOVE * TIMESTEP), STEPS_A_MOVE, 1)
    return np.pad(moving, ((0, 0), (0, SETTLING_STEPS), (0, 0)))
