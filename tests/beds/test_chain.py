import numpy as np
import pytest

from beds.chain import CHECK_NOISE, ERROR_SPREAD, Chain

BEDS = [Chain(), Chain(k=9, fresh=1, checks=9, branching=1, share=0.5), Chain(share=1), Chain(share=0, checks=1)]
each_bed = pytest.mark.parametrize("bed", BEDS, ids=lambda bed: bed.name)


@each_bed
def test_the_posterior_is_the_dense_gaussian_one_worked_from_the_features_alone(bed, rng):
    exam = bed.draw_exam(30, rng, None)
    for features, expected in zip(exam.features.astype(float), exam.expected, strict=True):
        distance, checked, measured, links = features[:, 0], features[:, 1] == 1, features[:, 2], features[:, 3:]
        hops = np.where(links @ links.T > 0, 1.0, np.inf)
        np.fill_diagonal(hops, 0)
        for via in range(bed.k):
            hops = np.minimum(hops, hops[:, via, None] + hops[via])
        covariance = np.where(hops < np.inf, bed.share ** (hops / 2), 0)[checked]
        gain = np.linalg.solve(covariance[:, checked] + CHECK_NOISE**2 * np.eye(bed.checks), covariance)
        mean, variance = measured[checked] @ gain, 1 - (gain * covariance).sum(0)
        np.testing.assert_allclose(
            -expected, distance * np.exp(ERROR_SPREAD * (mean + ERROR_SPREAD * variance / 2)), 1e-4
        )


@each_bed
def test_the_posterior_is_calibrated(bed, rng, assert_calibrated):
    assert_calibrated(bed.draw_exam(10_000, rng, None))


def test_the_number_of_a_link_says_nothing_of_its_place_in_a_chain(rng):
    links = Chain(branching=0).draw_exam(4000, rng, None).features[..., 3:]
    assert (links.sum(1) == 2).all()
    touches_an_end = (links * (links.sum(2, keepdims=True) == 1)).sum(1).mean(0)
    assert touches_an_end == pytest.approx(2 / 5, abs=0.04)


def test_with_no_check_there_is_no_gap(rng):
    assert (Chain(checks=0).draw_exam(500, rng, None).bayes_pick == 0).all()
