import numpy as np
import pytest
from scipy import stats

from beds.kernels import half_tanh
from beds.sampling import SPREAD, spread_normals


def test_each_spread_draw_is_standard_normal_and_independent_of_other_sets(rng):
    normals = spread_normals((2000, 2), 8, rng)
    draws = normals[:, :, 7].reshape(2000, 16)
    assert min(stats.kstest(column, "norm").pvalue for column in draws.T) > 1e-4
    assert stats.kstest(np.square(draws).sum(1), "chi2", [16]).pvalue > 1e-3
    assert np.cov(draws.T) == pytest.approx(np.eye(16), abs=0.12)


def test_a_set_is_more_even_than_independent_draws(rng):
    shares = (spread_normals((200,), 8, rng)[..., 0] > 0.5).mean(1)
    chance = stats.norm.sf(0.5)
    assert np.square(shares - chance).mean() < chance * (1 - chance) / SPREAD / 2


def test_the_compiled_tanh_is_close_everywhere():
    points = np.concatenate([np.linspace(-8, 8, 2001), [-1e30, 1e30]]).astype(np.float32)
    assert [half_tanh(x) for x in points] == pytest.approx(np.tanh(points) / 2, abs=4e-5)
