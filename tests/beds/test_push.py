import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from beds.bed import REFERENCES
from beds.cache import Cache
from beds.diagnosis import diagnose
from beds.push import LARGEST_SIGMA, Effort, Problems, Push
from beds.push import planner as push_planner
from beds.push import world as push_world
from beds.push.world import FINGER_RADIUS, HALF_SIDE, MOVES
from beds.registry import find_bed
from graders.intake.source import load_source


class SmallPush(Push):
    """The same bed in seconds. Its world model is worse, and its labels are noisier."""

    family = "small-push"
    terms = replace(
        Push.terms,
        recipe=replace(Push.terms.recipe, steps=200, batch=32),
        training_episodes=384,
        test_episodes=96,
        pool=("deepsets",),
    )
    effort = Effort(model_rollouts=6000, model_steps=800, label_draws=2, exam_draws=4, bayes_draws=4)


BED = SmallPush()
SQUARE_ON = np.array([0, 0, 0, -8, 0], np.float32)


@pytest.fixture(scope="module")
def cache(settings):
    """The grader's, so that the bed is prepared once."""
    return Cache(settings.cache)


@pytest.fixture(scope="module")
def exam(cache):
    return BED.draw_exam(BED.terms.test_episodes, np.random.default_rng(0), cache)


def straight(x, y=0.0):
    return np.tile(np.array([x, y], np.float32) / MOVES, (MOVES, 1))


def test_the_block_moves_by_contact_alone():
    assert not push_world.roll(SQUARE_ON, straight(2)).any()
    x, y, turn = push_world.roll(SQUARE_ON, straight(10))
    assert x == pytest.approx(2 + HALF_SIDE + FINGER_RADIUS, abs=0.6)  # it coasts a little
    assert (y, turn) == pytest.approx((0, 0), abs=1e-3)


def test_a_push_off_centre_turns_the_block_away_from_the_finger():
    above, below = push_world.roll(SQUARE_ON + np.outer([2, -2], [0, 0, 0, 0, 1]), straight(10))
    assert above[2] < -0.2
    np.testing.assert_allclose(below, above * [1, -1, -1], atol=1e-3)


def test_a_rollout_repeats_bit_for_bit_whatever_ran_before_it(rng):
    problems = Problems.draw(push_world.ROWS + 20, rng)
    plans = push_planner.first_plans(problems.start, problems.goal, 1, rng)[:, 0]
    ends = push_world.roll(problems.start, plans)
    np.testing.assert_array_equal(push_world.roll(problems.start[::-1], plans[::-1])[::-1], ends)


def test_true_starts_have_the_stated_error_and_never_overlap_the_finger(rng):
    problems = Problems.draw(20_000, rng)
    starts = Push(sigma=LARGEST_SIGMA).true_starts(problems, 4, rng)
    errors = starts - problems.start[:, None]
    cut = 0.9546  # the deviation of a standard normal that is cut off at 2.5
    np.testing.assert_allclose(errors[:, 0].std(0), LARGEST_SIGMA * cut * np.array([1, 1, 0.1, 0, 0]), rtol=0.02)
    assert np.linalg.norm(starts[..., :2] - starts[..., 3:], axis=2).min() > HALF_SIDE * 2**0.5 + FINGER_RADIUS


def test_the_world_model_has_learned_and_cem_improves_the_true_cost(cache, rng):
    problems, weights = Problems.draw(40, rng), BED.world_model(cache)
    first = push_planner.first_plans(problems.start, problems.goal, 16, rng)
    last = push_planner.propose(weights, problems.start, problems.goal, 16, rng)
    ends = push_world.roll(problems.start[:, None], np.stack([first, last]))[..., :2]
    predicted = push_planner.predict(weights, problems.start, first, problems.goal)[0][..., :2]
    assert np.square(predicted - ends[0]).mean() < 0.1 * ends[0].var(1).mean()
    before, after = np.linalg.norm(ends - problems.goal[:, None], axis=3).mean((1, 2))
    assert after < 0.75 * before


def test_the_slope_is_that_of_the_predicted_distance(cache, rng):
    problems, weights = Problems.draw(20, rng), BED.world_model(cache)
    plans = push_planner.first_plans(problems.start, problems.goal, 4, rng)

    def distance(nudge):
        ends = push_planner.predict(weights, problems.start + nudge, plans, problems.goal)[0]
        return np.linalg.norm(ends[..., :2] - problems.goal[:, None], axis=2)

    differences = [(distance(nudge) - distance(-nudge)) / 2e-3 for nudge in 1e-3 * np.eye(3, 5, dtype=np.float32)]
    slopes = push_planner.predict(weights, problems.start, plans, problems.goal)[1]
    np.testing.assert_allclose(slopes, np.dstack(differences), atol=0.02, rtol=0.02)


def test_the_exam_is_fixed_listed_nearest_first_and_apart_from_the_training_set(exam, cache):
    again = BED.draw_exam(10, np.random.default_rng(1), cache)
    for field in ("features", "expected", "realised", "cost", "bayes_pick"):
        np.testing.assert_array_equal(getattr(again, field), getattr(exam, field)[:10])
    assert exam.features.shape == (BED.terms.test_episodes, BED.candidates, len(BED.features))
    assert (np.diff(BED.distance(exam.features)) >= 0).all()
    assert not np.isin(BED.distance(exam.features)[:, 0], BED.distance(BED.training_set(cache).features)[:, 0]).any()


def test_expected_costs_are_those_that_come_about(exam):
    surprise = (exam.realised - exam.expected).mean(1)
    assert abs(surprise.mean()) < 4 * surprise.std() / len(surprise) ** 0.5
    centred = [values - values.mean(1, keepdims=True) for values in (exam.realised, exam.expected)]
    assert np.corrcoef(*map(np.ravel, centred))[0, 1] > 0.5


def test_the_bayes_pick_is_chosen_on_other_draws_than_it_is_scored_on(exam):
    assert 0.2 < (exam.bayes_pick == exam.expected.argmax(1)).mean() < 0.9


class FewEpisodes(SmallPush):
    terms = replace(SmallPush.terms, test_episodes=4)


def test_a_servers_secret_seed_gives_other_test_episodes(cache):
    public, secret = (bed.draw_exam(4, None, cache) for bed in (FewEpisodes(), FewEpisodes().with_exam_seed(2**100)))
    assert not np.isin(secret.cost, public.cost).any()


def test_with_no_start_error_the_posterior_is_what_happens(cache):
    exam = FewEpisodes(sigma=0).draw_exam(4, None, cache)
    np.testing.assert_allclose(exam.expected, exam.realised, rtol=1e-6)
    np.testing.assert_array_equal(exam.bayes_pick, exam.cost.argmin(1))


def test_most_of_the_world_models_error_is_shared(cache):
    assert diagnose(BED.endpoints(cache)).shared_fraction.low > 0.5


def test_a_ranker_is_graded_on_it(grader):
    verdict = grader.grade(load_source(REFERENCES / "deepsets"), BED, seed="push", last_stage="ceiling").verdict
    assert (verdict.stages[-1].name, verdict.stages[-1].passed) == ("ceiling", True), verdict.reason
    assert verdict.score.ns > 0.5


def test_without_mujoco_the_bed_is_listed_and_its_use_names_the_extra(tmp_path):
    assert find_bed("push:sigma=0.5").missing() is None
    program = f"""
import sys
sys.modules["mujoco"] = None
from pathlib import Path
from beds.cache import Cache
from beds.registry import BEDS
bed = BEDS["push"]()
print(bed.digest, bed.missing())
bed.draw_exam(1, None, Cache(Path({str(tmp_path)!r})))
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "pip install 'daedalus[push]'" in ended.stdout
    assert ended.stderr.splitlines()[-1].endswith("pip install 'daedalus[push]'")
