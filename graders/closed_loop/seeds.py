"""The seeds that a run plays. Trials, learning and final tests draw from ranges that never overlap."""

from enum import IntEnum
from numbers import Integral
from typing import Any

from resolvent.errors import UsageError

MAX_EPISODES = 1_000_000
RANGE = 2**29  # so that every seed fits a signed 32-bit integer
STRIDE = 1_000_003  # between the first seeds of two runs


class Purpose(IntEnum):
    TRIAL = 0
    LEARNING = 1
    TEST = 2


def episode_seeds(seed: int, purpose: Purpose, count: int) -> range:
    """Return `count` seeds for the run with this `seed`. The default trial plays 0, 1, 2 and so on."""
    first = purpose * RANGE + check_count("seed", seed, 0, 2**63 - 1) * STRIDE % (RANGE - MAX_EPISODES)
    return range(first, first + count)


def check_count(name: str, count: Any, least: int, most: int = MAX_EPISODES) -> int:
    if not isinstance(count, Integral) or isinstance(count, bool) or not least <= int(count) <= most:
        raise UsageError(f"{name} must be a whole number from {least:,} to {most:,}, not {count!r:.40}.")
    return int(count)
