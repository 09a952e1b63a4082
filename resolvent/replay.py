"""Simulates candidate plans in an environment that cannot save its state, by resetting it and replaying the episode."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any

import numpy as np

from resolvent.errors import TaskError


class Replay:
    """Finds where candidate plans would really end, in an environment that cannot save its state.

    Reset and step `env` through this object. `ends` then replays the episode in `spare`, a second instance, and tries
    each plan there. Both follow Gymnasium's interface, and observe arrays or dicts of arrays.
    """

    def __init__(self, env: Any, spare: Any) -> None:
        if env is spare:
            raise TaskError("Replay needs two instances of the environment, since simulating would move the real one.")
        self._env, self._spare = env, spare
        self._reset: dict[str, Any] | None = None
        self._actions: list[Any] = []
        self._observation: Any = None

    def reset(self, *, seed: int, options: dict[str, Any] | None = None) -> Any:
        """Reset `env`, and return what it returns."""
        self._reset, self._actions = {"seed": seed, "options": deepcopy(options)}, []
        return self._noted(self._env.reset(seed=seed, options=options))

    def step(self, action: Any) -> Any:
        """Step `env`, and return what it returns."""
        self._actions.append(deepcopy(action))
        return self._noted(self._env.step(action))

    def ends(self, plans: Iterable[Iterable[Any]]) -> list[Any]:
        """Return the observation after each plan's last action, or after the one that ends the episode.

        Raises `TaskError` if a replay does not lead to exactly the current observation.
        """
        ends = []
        for plan in plans:
            observation = self._catch_up()
            for action in plan:
                observation, _, is_terminated, is_truncated, _ = self._spare.step(action)
                if is_terminated or is_truncated:
                    break
            ends.append(deepcopy(observation))
        return ends

    def _noted(self, returned: Any) -> Any:
        self._observation = deepcopy(returned[0])
        return returned

    def _catch_up(self) -> Any:
        if self._reset is None:
            raise TaskError("Call reset on the Replay, and not on its environment, before you ask for ends.")
        observation = self._spare.reset(**deepcopy(self._reset))[0]
        for action in self._actions:
            observation = self._spare.step(deepcopy(action))[0]
        if not _is_same(observation, self._observation):
            raise TaskError(
                f"Replaying {len(self._actions)} actions from seed {self._reset['seed']} led to another observation. "
                "The environment must draw all its random numbers from that seed, and be stepped only by the Replay."
            )
        return observation


def _is_same(one: Any, other: Any) -> bool:
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(_is_same(one[key], other[key]) for key in one)
    return np.array_equal(one, other)
