import numpy as np
import pytest

from beds.registry import find_bed
from resolvent.errors import UnknownBed


def floor_and_ceiling(name, count=60_000):
    exam = find_bed(name).draw_exam(count, np.random.default_rng(0), None)
    return exam.expected[:, 0].mean(), exam.expected[np.arange(count), exam.bayes_pick].mean()


@pytest.mark.parametrize(
    ("sigma", "floor", "ceiling"),
    [
        (0.1, 0.903, 0.903),
        (1, 0.412, 0.439),
        (1.5, 0.322, 0.383),
        (3, 0.230, 0.369),
        (10, 0.170, 0.385),
        (30, 0.153, 0.395),
    ],
)
def test_floor_and_ceiling_match_the_plain_version(sigma, floor, ceiling):
    """Its figures are ±0.001, and ours ±0.0006."""
    assert floor_and_ceiling(f"shift:sigma={sigma}") == pytest.approx((floor, ceiling), abs=0.003)


def test_the_wide_ceiling_is_the_published_one():
    assert floor_and_ceiling("shift-wide")[1] == pytest.approx(0.28, abs=0.005)


def test_with_nothing_shared_distance_is_the_bayes_pick():
    exam = find_bed("shift:share=0,sigma=0.3").draw_exam(5000, np.random.default_rng(0), None)
    assert (exam.bayes_pick == 0).mean() >= 0.97


@pytest.mark.parametrize("name", ["shift", "shift-wide:share=0.5"])
def test_the_posterior_is_calibrated(name):
    exam = find_bed(name).draw_exam(40_000, np.random.default_rng(0), None)
    assert exam.expected.sum(1) == pytest.approx(1, abs=0.002)
    for rows in np.array_split(exam.expected.argsort(axis=None), 8):
        surprise = exam.realised.ravel()[rows] - exam.expected.ravel()[rows]
        assert abs(surprise.mean()) < 4 * surprise.std() / len(rows) ** 0.5


def test_candidates_come_nearest_first():
    bed = find_bed("shift")
    assert (np.diff(bed.distance(bed.draw_exam(100, np.random.default_rng(0), None).features)) >= 0).all()


def test_a_bed_has_one_name_and_one_digest():
    assert find_bed("planning_consequence_v1") == find_bed("shift-wide")
    assert find_bed("shift:sigma=1.5").name == "shift"
    changed = find_bed("shift: share=.5, sigma=3")
    assert find_bed(changed.name).digest == changed.digest != find_bed("shift").digest


@pytest.mark.parametrize("name", ["shfit", "shift:sigma", "shift:q=1", "shift:sigma=nan", "shift:k=1", "shift:k=2,k=3"])
def test_a_wrong_name_is_refused(name):
    with pytest.raises(UnknownBed, match="shift"):
        find_bed(name)


def test_no_place_in_the_list_is_lucky_for_a_whole_exam():
    bed, rng = find_bed("shift:share=0,sigma=30"), np.random.default_rng(0)
    chances = bed.posterior(np.zeros((4096, 4, 2), np.float32), rng)
    np.testing.assert_allclose(chances.mean(0), 0.25, atol=1e-4)
