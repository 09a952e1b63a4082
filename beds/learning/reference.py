"""The boosted trees in the pool of a logged bed, which stand for what its owner could have had with little work."""

import numpy as np

from beds.bed import Episodes
from beds.learning.blending import worth
from beds.learning.boosting import MOST_CANDIDATES, MOST_NUMBERS, Flags, boost, for_choosing, random_candidates
from resolvent.trees import Trees


def fit_reference(episodes: Episodes, held: Flags) -> Trees:
    """Fit regression trees and LambdaMART, and return whichever does better on the episodes `held` [N]."""
    rng = np.random.default_rng(0)
    mask = np.ones(episodes.expected.shape, bool) if episodes.mask is None else episodes.mask
    rows, order = random_candidates(mask, MOST_CANDIDATES, rng)
    most = max(MOST_NUMBERS // (order.shape[1] * episodes.features.shape[2]), 100)
    kept = np.sort(rng.permutation(len(rows))[:most])
    some = rows[kept], order[kept]
    x, values, mask = episodes.features[some], episodes.expected[some], mask[some]
    if (held := held[kept]).all() or not held.any():  # the sample missed one side
        held = np.arange(len(kept)) % 6 == 0
    tried = (trees for _, trees in boost(x, values, mask, held, ("trees", "lambdamart")))
    judged = for_choosing(x, values, mask)[held]
    return max(tried, key=lambda trees: worth(trees(x[held], mask[held]), judged, mask[held]))
