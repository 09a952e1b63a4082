"""Gives episodes and groups 64-bit identities that stay the same from one log to the next.

Stored beds hold these numbers, and the split follows from them, so how they are computed must never change.
"""

import hashlib
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from beds.logs.log import Log

Keys = NDArray[np.uint64]

STEP_CANDIDATES = 8192  # which stay in the processor's cache


def fingerprints(column: np.ndarray, mask: NDArray[np.bool_]) -> Keys:
    """Hash each episode's real values in `column` [N, K], rounded to float32, in any order and with any padding."""
    bits = (column.astype(np.float32) + np.float32(0)).view(np.uint32)  # adding 0 turns -0 into 0
    keys, step = np.empty(len(bits), np.uint64), max(1, STEP_CANDIDATES // bits.shape[1])
    for rows in (slice(start, start + step) for start in range(0, len(bits), step)):
        keys[rows] = _mixed(bits[rows].astype(np.uint64)).sum(1, where=mask[rows], dtype=np.uint64)
    return keys


def of_whole_episodes(log: Log, measure: Callable[[Log], np.ndarray]) -> np.ndarray:
    """Return `measure(log)` [N, ...], taken before any episode was cut to a shortlist, whose length can change."""
    if not log.uncut:
        return measure(log)
    places = np.concatenate([places for places, _ in log.uncut])
    return np.concatenate([measure(part) for _, part in log.uncut])[places.argsort()]


def episode_identities(log: Log) -> Keys:
    """Identify each episode by its outcomes, and by how many earlier episodes had the same outcomes.

    Features play no part. An identity survives appending episodes, and where costs are real numbers, any reordering.
    """
    keys = of_whole_episodes(log, lambda part: fingerprints(part.cost, part.mask))
    order = keys.argsort(stable=True)
    earlier = np.empty_like(keys)
    earlier[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return _mixed(keys + _mixed(earlier))


def group_identities(log: Log, group: NDArray[np.intp]) -> Keys:
    """Identify each of the groups in `group` [N] by the user's name for it, or else by its first episode."""
    first = np.unique(group, return_index=True)[1]
    if log.group is None:
        return episode_identities(log)[first]
    names = (log.group_names[index].encode(errors="backslashreplace") for index in log.group[first])
    return np.frombuffer(b"".join(hashlib.sha256(name).digest()[:8] for name in names), "<u8")


def _mixed(keys: Keys) -> Keys:
    """Scramble each key as SplitMix64 does. NumPy has no hash that works on a whole array."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))
