"""Chooses how much weight each model gets, from its scores on held-out episodes."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from beds.bed import Floats
from beds.learning.boosting import Flags
from beds.logs.log import centred
from beds.scoring.metrics import in_ranked_order

ROUNDS, FIRST = 12, 2
CONTENDERS = 0.1  # about this share of an episode's candidates count towards `worth`


def worth(scores: np.ndarray, values: Floats, mask: Flags) -> float:
    """Return the mean value of the best-scored few candidates, the better counting more.

    It follows the value of the pick, and is far less noisy.
    """
    sizes, places = mask.sum(1, keepdims=True), np.arange(mask.shape[1])
    weights = np.exp(-places / (1 + CONTENDERS * sizes).clip(max=8)) * (places < sizes)
    return float(((in_ranked_order(scores, values, mask) * weights).sum(1) / weights.sum(1)).mean())


def spread(scores: np.ndarray, mask: Flags) -> float:
    """Return the mean distance of scores from their episode's mean, or 1 if that is 0."""
    return float(np.abs(centred(scores, mask))[mask].mean()) or 1.0


def choose_shares(scores: Mapping[str, np.ndarray], values: Floats, mask: Flags) -> dict[str, float]:
    """Return the models' shares in the blend. Their `scores` [N, K] must be on one scale.

    From the best two, it adds whichever model helps most, again and again (Caruana and others, 2004). That overfits
    less than a search for the best weights does. It keeps the best single model only if no blend does as well.
    """
    alone = {name: worth(each, values, mask) for name, each in scores.items()}
    chosen = sorted(alone, key=lambda name: -alone[name])[:FIRST]
    total, reached = sum(scores[name] for name in chosen), -np.inf
    for _ in range(ROUNDS):
        tried = {name: worth(total + each, values, mask) for name, each in scores.items()}
        chosen.append(best := max(tried, key=tried.__getitem__))
        total, reached = total + scores[best], tried[best]
    if reached <= alone[chosen[0]]:
        return {chosen[0]: 1.0}
    return {name: count / len(chosen) for name, count in Counter(chosen).most_common()}
