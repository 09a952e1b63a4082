import numpy as np
import pytest


@pytest.fixture
def endpoints():
    """A log of predictions that all miss by a shift, of which `share` is common to an episode's candidates."""

    def draw(episodes=400, candidates=6, dimensions=3, share=0.75, seed=0):
        rng = np.random.default_rng(seed)
        goal = rng.normal(size=(episodes, dimensions))
        predicted = goal[:, None] + rng.normal(size=(episodes, candidates, dimensions))
        shared, own = rng.normal(size=(episodes, 1, dimensions)), rng.normal(size=predicted.shape)
        realised = predicted + share**0.5 * shared + (1 - share) ** 0.5 * own
        return {"predicted": predicted, "realised": realised, "goal": goal}

    return draw


@pytest.fixture
def numbered():
    """A log whose first feature is each episode's row, so that a bed shows where every episode went."""

    def draw(episodes=300, objective="cost"):
        features, base, luck = (np.random.default_rng(seed).normal(size=(episodes, 3, 3)) for seed in range(3))
        cost = base[..., 0] + features[..., 1] + luck[..., 0]
        features[..., 0] = np.arange(episodes)[:, None]
        return {"features": features, "base_scores": base[..., 0], objective: cost if objective == "cost" else cost < 0}

    return draw
