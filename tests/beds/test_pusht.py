import cmath
import sys
from typing import ClassVar

import numpy as np
import pytest

from beds.bed import REFERENCES
from beds.cache import Cache
from beds.pusht import PushT
from beds.pusht.models import push_at_random
from beds.pusht.world import REACH, World
from graders.intake.source import load_source
from resolvent.reranker import Reranker


class TinyPushT(PushT):
    model_runs: ClassVar = 300
    model_steps: ClassVar = 500


class Watcher(Reranker):
    def __init__(self):
        self.states, self.calls = [], []

    def observe(self, state, cost_so_far=0.0):
        self.states.append(state)

    def costs(self, predicted, base_costs, features=None, realised=None):
        self.calls.append((predicted, features, realised()))
        return base_costs


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return TinyPushT().task(Cache(tmp_path_factory.mktemp("cache")))


def state_of(env):
    centre = env.block.local_to_world(env.block.center_of_gravity)
    return complex(*env.agent.position), complex(*env.agent.velocity), complex(*centre), cmath.rect(1, env.block.angle)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.skipif(sys.version_info >= (3, 15), reason="gym-pusht does not install on Python 3.15")
def test_its_steps_agree_with_gym_pusht(seed):
    from gym_pusht.envs.pusht import PushTEnv

    env, rng = PushTEnv(obs_type="state"), np.random.default_rng(seed)
    env.reset(options={"reset_to_state": [30, 30, *rng.uniform(220, 290, 2), rng.uniform(-np.pi, np.pi)]})
    start = state = state_of(env)
    world = World(start)
    for _ in range(40):  # long enough to press the block against a wall
        towards = state[2] - state[0]
        move = towards / abs(towards) + complex(*rng.normal(0, 0.4, 2))
        target = state[0] + REACH * move
        env.step(np.array([target.real, target.imag]))
        state = world.run([move])
        assert state == pytest.approx(state_of(env), abs=1e-4)
    assert abs(state[2] - start[2]) > 30


def test_a_copy_of_a_world_goes_where_the_world_does():
    misses = []
    for seed in range(40):
        states, moves = push_at_random(np.random.default_rng(seed), 15)
        world, spare = World(states[0]), World(states[-1])
        world.run(moves[:10])
        spare.copy_from(world)
        misses.append(abs(spare.run(moves[10:])[2] - states[-1][2]))
    assert np.quantile(misses, 0.9) < 0.5


def test_the_two_models_differ_and_together_predict_the_true_ends(task):
    watcher, bed = Watcher(), TinyPushT()
    task(range(8), watcher)
    predicted, features, realised = (np.concatenate(each) for each in zip(*watcher.calls, strict=True))
    shown = np.concatenate([predicted, features], -1)
    assert shown.shape[1:] == (bed.candidates, len(bed.features) - 2)
    columns = (bed.features.index(f"{source}goal_0") for source in ("", "direct_", "start_"))
    stepwise, direct, still = (shown[..., at : at + 4] - realised[..., 4:8] for at in columns)
    assert abs(stepwise - direct).mean() > 0.01
    assert np.linalg.norm(stepwise + direct) / 2 < np.linalg.norm(still)


def test_an_episode_depends_on_its_seed_alone_and_is_drawn_to_scale(task):
    watcher = Watcher()
    assert task([7, 8], watcher)["cost"][1] == pytest.approx(task([8], Reranker())["cost"][0], abs=1e-3)
    goal, block, _ = map(np.array, TinyPushT().outlines(watcher.states[0][0]))
    assert np.linalg.norm(block - block[0], axis=1) == pytest.approx(np.linalg.norm(goal - goal[0], axis=1), abs=0.2)
    assert abs(block - goal).max() > 3


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_a_reference_gains_35_points_and_its_twin_is_not_accepted(grader):
    verdict = grader.grade(load_source(REFERENCES / "deepsets"), PushT(), seed="test").verdict
    assert verdict.outcome == "admissible", verdict.reason
    assert verdict.score.gain.low > 0.35
