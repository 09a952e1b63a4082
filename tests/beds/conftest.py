import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def assert_calibrated():
    """Among candidates of like expected value, what came about is that value."""

    def check(exam, groups=6):
        episode = np.indices(exam.expected.shape)[0].ravel()
        for rows in np.array_split(exam.expected.argsort(axis=None), groups):
            surprise = (exam.realised - exam.expected).ravel()[rows]
            by_episode = np.bincount(episode[rows], surprise, len(exam.expected))  # only episodes are independent
            assert abs(by_episode.sum()) <= 4 * np.linalg.norm(by_episode) + 1  # 1, for a group that expects none

    return check
