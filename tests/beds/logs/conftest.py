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
