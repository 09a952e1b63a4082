import numpy as np
import pytest
from scipy.special import ndtr

from beds.torus import Torus
from beds.torus import world as torus_world
from beds.torus.world import RADIUS


@pytest.mark.parametrize(("lead", "floor", "ceiling"), [(12, 0.52, 0.56), (24, 0.31, 0.42), (32, 0.26, 0.35)])
def test_floor_and_ceiling_match_the_plain_version(lead, floor, ceiling, rng):
    """Its figures are rounded, and come from 2,000 episodes, which leaves ±0.005 to ±0.01."""
    exam = Torus(lead=lead).draw_exam(8000, rng, None)
    best = exam.expected[np.arange(8000), exam.bayes_pick]
    assert (exam.expected[:, 0].mean(), best.mean()) == pytest.approx((floor, ceiling), abs=0.018)
    assert exam.expected.mean() == pytest.approx(1 / 8, abs=0.005)


@pytest.mark.parametrize("bed", [Torus(), Torus(lead=64, noise=1e-4), Torus(lead=1, noise=1)], ids=lambda bed: bed.name)
def test_single_precision_gives_the_chances_of_double(bed, rng):
    starts, _ = bed.propose(12, rng)
    ends = torus_world.roll(starts + bed.noise * rng.standard_normal((2048, 1, 1, 2)), bed.lead)
    plain, chances = (np.linalg.norm(ends, axis=-1) < RADIUS).mean(0), bed.posterior(starts, rng, draws=8192)
    assert (abs(chances - plain) <= 0.001 + 5 * np.sqrt(chances * (1 - chances) / 2048)).all()


def test_the_posterior_is_calibrated(rng, assert_calibrated):
    assert_calibrated(Torus().draw_exam(4000, rng, None))


def test_the_features_are_those_of_finite_differences(rng):
    bed = Torus(lead=8)
    starts, features = bed.propose(50, rng)
    column = dict(zip(bed.features, np.moveaxis(features, -1, 0), strict=True))
    offset = torus_world.roll(starts, 8)
    nudged = np.stack([torus_world.roll(starts + nudge, 8) for nudge in 1e-9 * np.eye(2)], -1)
    blur = bed.noise * (nudged - offset[..., None]) / 1e-9
    distance = np.linalg.norm(offset, axis=-1)
    spread = bed.noise * np.linalg.norm(np.linalg.norm(nudged, axis=-2) - distance[..., None], axis=-1) / 1e-9
    axes, lengths, _ = np.linalg.svd(blur)
    angle = np.arctan2(axes[..., 1, 0], axes[..., 0, 0])
    expected = {
        "offset_angle": offset[..., 0],
        "offset_momentum": offset[..., 1],
        "distance": np.sort(distance),
        "distance_rank": np.tile(np.linspace(0, 1, 8), (50, 1)),
        "log_spread": np.log(spread),
        "lin1": ndtr((RADIUS - distance) / spread),
        "lin1_margin": np.arcsinh((RADIUS - distance) / spread),
        "lin1_rank": ((distance - RADIUS) / spread).argsort().argsort() / 7,
        "log_stretch": np.log(lengths[..., 0]),
        "stretch_cos": np.cos(2 * angle),
        "stretch_sin": np.sin(2 * angle),
    }
    for name in bed.features:
        np.testing.assert_allclose(column[name], expected[name], atol=2e-3, err_msg=name)
