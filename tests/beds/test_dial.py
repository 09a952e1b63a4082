import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch

from beds.cache import Cache
from beds.dial import Dial, DialCost, Problems
from beds.dial import predictor as dial_predictor
from beds.dial import world as dial_world


class Small(Dial):
    terms = replace(Dial.terms, training_episodes=8)
    predictor_steps = 60


class SmallCost(DialCost):
    terms = Small.terms
    predictor_steps = Small.predictor_steps


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return Cache(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="module")
def exam(cache):
    return Small().draw_exam(200, np.random.default_rng(0), cache)


def true_distance(problems, error=0):
    ends = dial_world.roll(problems.start[:, None] - error, problems.plans)
    return np.linalg.norm(ends - problems.goal[:, None], axis=-1)


def test_the_world_is_the_published_one():
    generator = torch.Generator().manual_seed(12345)
    first, second, third = (torch.randn(8, columns, generator=generator).numpy() for columns in (8, 8, 4))
    triangle = dial_world.LINEAR.T @ first / 1.1
    np.testing.assert_allclose(dial_world.LINEAR @ dial_world.LINEAR.T, 1.21 * np.eye(8), atol=1e-5)
    assert np.tril(triangle, -1) == pytest.approx(0, abs=1e-5)
    assert (triangle.diagonal() > 0).all()
    np.testing.assert_allclose(dial_world.STATE_MIX, second / 8**0.5, atol=1e-5)
    np.testing.assert_allclose(dial_world.ACTION_MIX, third / 2, atol=1e-5)


@pytest.mark.parametrize(("q", "sigma"), [(1, 0.368148), (3, 1.143350), (10, 3.976951)])
def test_sigma_is_the_published_one(q, sigma):
    assert Dial(q=q).sigma == pytest.approx(sigma)


@pytest.mark.parametrize("q", [0.1, 2, 6, 50])
def test_the_start_error_spreads_the_ends_q_times_as_far_as_the_actions(q, rng):
    problems = Problems.draw(300, rng)
    starts = problems.start[:, None] - Dial(q=q).sigma * rng.standard_normal((300, 63, 8), np.float32)
    by_error = dial_world.roll(starts, problems.plans[:, :1]).var(1).mean()
    by_action = dial_world.roll(problems.start[:, None], problems.plans).var(1).mean()
    assert (by_error / by_action) ** 0.5 == pytest.approx(q, rel=0.04)


@pytest.mark.parametrize(
    ("share", "count", "floor", "ceiling"), [(1, 800, 0.040, 0.084), (0.75, 150, 0.033, 0.035), (0, 150, 0.027, 0.027)]
)
def test_floor_and_ceiling_match_the_plain_version(share, count, floor, ceiling, rng):
    """Its figures come from 1,000 episodes, and are rounded."""
    problems, bed, rows = Problems.draw(count, rng), Dial(share=share), np.arange(count)
    choosing, scoring = (bed.posterior(problems, rng) for _ in range(2))
    for picks, figure in ((true_distance(problems).argmin(1), floor), (choosing.argmax(1), ceiling)):
        values = scoring[rows, picks].astype(float)
        assert values.mean() == pytest.approx(figure, abs=0.0005 + 3 * values.std() * (1 / count + 1 / 1000) ** 0.5)


@pytest.mark.parametrize(("share", "q"), [(1, 3), (0.98, 3), (0.8, 3), (0, 3), (0.5, 1), (0.5, 30)])
def test_the_compiled_posterior_agrees_with_plain_rollouts_and_is_as_exact_as_2048_of_them(share, q, rng):
    bed, problems, draws = Dial(share=share, q=q), Problems.draw(1, rng), 8192
    errors = dial_world.start_errors(rng.standard_normal((draws, 64, 8), np.float32), bed.sigma, share)
    distances = true_distance(problems, errors)
    plain = np.bincount(distances.argmin(1), minlength=63) / draws
    wins, values = (
        np.array([each.posterior(problems, rng)[0] for _ in range(24)]) for each in (bed, DialCost(share=share, q=q))
    )
    chances = wins.mean(0)
    assert (abs(chances - plain) < 4.5 * np.sqrt((chances + 1 / draws) * (1 / draws + 1 / 24 / 2048))).all()
    assert (abs(values.mean(0) + distances.mean(0)) < 4.5 * distances.std(0) / draws**0.5).all()
    assert wins.var(0, ddof=1).mean() < (chances * (1 - chances)).mean() / 2048
    assert values.var(0, ddof=1).mean() < distances.var(0).mean() / 2048


def test_the_compiled_gelu_and_its_slope_are_those_of_torch():
    inputs = torch.linspace(-20, 20, 4001, requires_grad=True)
    ours, theirs = dial_predictor._Gelu.apply(inputs), torch.nn.functional.gelu(inputs, approximate="tanh")
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), inputs) for each in (ours, theirs)), atol=1e-3, rtol=0)


def test_the_posterior_needs_no_more_memory_for_more_episodes(rng):
    def working_bytes(count):
        problems = Problems.draw(count, rng)
        tracemalloc.start()
        _kept = Dial().posterior(problems, rng)
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak - kept

    working_bytes(1)  # compiles
    assert working_bytes(200) < 1.2 * working_bytes(20)


def test_the_prediction_follows_the_world_and_its_gradient_is_the_slope_in_the_start(cache, rng):
    weights, problems = Small()._predictor(cache), Problems.draw(dial_predictor.EPISODES + 3, rng)
    nudge = 0.01 * rng.standard_normal(problems.start.shape, np.float32)
    (offset, gradient), (ahead, _), (behind, _) = (
        dial_predictor.predict(weights, problems.start + sign * nudge, problems.plans, problems.goal)
        for sign in (0, 1, -1)
    )
    change = (np.linalg.norm(ahead, axis=-1) - np.linalg.norm(behind, axis=-1)) / 2
    np.testing.assert_allclose((gradient * nudge[:, None]).sum(-1), change, atol=0.01 * change.std())
    assert np.corrcoef(np.linalg.norm(offset, axis=-1).ravel(), true_distance(problems).ravel())[0, 1] > 0.5


def test_the_features_are_what_their_names_say(exam):
    names = Small().features
    column = dict(zip(names, np.moveaxis(exam.features, -1, 0), strict=True))
    direction, offset, gradient = (
        np.stack([column[f"{name}_{axis}"] for axis in range(8)], -1) for name in ("direction", "offset", "gradient")
    )
    assert (len(names), exam.features.dtype) == (28, np.float32)
    np.testing.assert_allclose(direction, torch.layer_norm(torch.from_numpy(offset), [8]), atol=1e-4)
    np.testing.assert_allclose(column["distance"], np.linalg.norm(offset, axis=-1), rtol=1e-5)
    np.testing.assert_allclose(np.exp(column["log_spread"]), np.linalg.norm(gradient, axis=-1), rtol=1e-5)
    assert (np.diff(column["distance"]) >= 0).all()
    nearer = (column["distance"][:, None] < column["distance"][..., None]).sum(2)  # so exact ties share a rank
    np.testing.assert_allclose(column["distance_rank"], nearer / 62, atol=1e-6)
    margin = (np.median(exam.cost.min(1)) - column["distance"]) / np.exp(column["log_spread"])
    assert (column["lin1_rank"].argmin(1) == margin.argmax(1)).mean() > 0.85


def test_both_objectives_are_calibrated_on_the_same_episodes(exam, cache, assert_calibrated):
    by_cost = SmallCost().draw_exam(200, np.random.default_rng(0), cache)
    np.testing.assert_array_equal(by_cost.features, exam.features)
    np.testing.assert_array_equal(by_cost.realised, -exam.cost)
    assert (by_cost.bayes_pick == by_cost.expected.argmax(1)).mean() > 0.9
    assert_calibrated(exam)
    assert_calibrated(by_cost)


def test_fixed_costs_are_paid_once_for_all_that_can_share_them(cache):
    Small().training_set(cache)
    made = []
    watched = replace(cache, report=made.append)
    assert (SmallCost().training_set(watched).expected < 0).all()
    assert not made
    Small(q=1).training_set(watched)
    assert sorted(made) == ["preparing the dial radius", "preparing the dial training set"]


def test_finding_the_bed_does_not_import_torch():
    program = "import sys, beds.registry; beds.registry.find_bed('dial').digest; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
