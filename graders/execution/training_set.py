"""A bed's training episodes, in the forms that training needs. A grader keeps them from one job to the next."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from beds.bed import Episodes
from resolvent.convergence import held_back
from sandbox.messages import Hold, Inputs


@dataclass(frozen=True)
class TrainingSet:
    episodes: Episodes
    features: Hold  # the request that gives a sandbox the features
    reversed_values: np.ndarray
    held_back: np.ndarray  # [N], True for the episodes on which a longer schedule is judged

    @classmethod
    def of(cls, episodes: Episodes) -> Self:
        features = Hold(Inputs.of(episodes.features, episodes.mask))
        return cls(episodes, features, _reversed_values(episodes), held_back(len(episodes.features), episodes.group))

    def rows(self, rows: np.ndarray) -> Episodes:
        """Return the episodes at these indices."""
        episodes = self.episodes
        mask = None if episodes.mask is None else episodes.mask[rows]
        return Episodes(features=episodes.features[rows], expected=episodes.expected[rows], mask=mask)


def _reversed_values(episodes: Episodes) -> np.ndarray:
    """In each episode, give the best candidate the worst one's label, the second best the second worst's, and so on."""
    values = episodes.expected
    real = np.ones(values.shape, bool) if episodes.mask is None else episodes.mask
    rising, falling = (np.where(real, sign * values, np.inf).argsort(1, kind="stable") for sign in (1, -1))
    reversed_values = np.empty_like(values)
    np.put_along_axis(reversed_values, rising, np.take_along_axis(values, falling, 1), 1)
    return reversed_values
