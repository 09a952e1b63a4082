"""Records which side of the split each episode of a bed was on, so that a bed that replaces it can keep the sides.

An episode is recognised by its outcomes, its base scores or one of its features, whichever have not changed. Yes/no
outcomes do not tell episodes apart, but they do show whether a new log begins with the old one.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from beds.bed import Floats
from beds.logs.features import bed_features
from beds.logs.log import Log, varies
from beds.logs.splitting.identity import Keys, fingerprints, group_identities, of_whole_episodes
from beds.logs.splitting.sides import EarlierSides, Flags

RECORDED_FEATURES = 8
MOST_COLLISIONS = 0.01  # a column identifies episodes only if no more of its fingerprints lie on both sides


@dataclass(frozen=True)
class SplitRecord:
    """The sides in a bed, and in all the beds that it replaced."""

    training: Keys  # the fingerprints of episodes
    test: Keys
    training_groups: Keys  # the identities of groups
    test_groups: Keys
    rows: Keys  # the fingerprint of each episode's outcomes, in the order of the latest log
    held: Flags  # whether each of those was held out

    @classmethod
    def of_log(
        cls, log: Log, features: Floats, group: NDArray[np.intp], held: Flags, earlier: "SplitRecord | None"
    ) -> Self:
        """Record that the episodes `held` [N] of `log` are held out, in addition to what `earlier` records."""

        def recorded(part: Log) -> Keys:
            return _varied_keys(part.values, _some_columns(features if part is log else bed_features(part)), part.mask)

        training, test = _identifying(of_whole_episodes(log, recorded), held)
        identities = group_identities(log, group)[group]
        training_groups, test_groups = np.unique(identities[~held]), np.unique(identities[held])
        if earlier:
            training, test = np.union1d(training, earlier.training), np.union1d(test, earlier.test)
            training_groups = np.union1d(training_groups, np.setdiff1d(earlier.training_groups, test_groups))
            test_groups = np.setdiff1d(np.union1d(test_groups, earlier.test_groups), training_groups)
        return cls(training, test, training_groups, test_groups, _outcome_keys(log), held)

    @classmethod
    def of_bed(cls, arrays: Mapping[str, np.ndarray], log: Log) -> Self:
        """Read the record in a bed's `arrays`. Format 1 has none, so it is worked out with the new `log`."""
        if "record.rows" in arrays:
            return cls(**{field.name: arrays[f"record.{field.name}"] for field in fields(cls)})
        sides = ("training", "exam")
        values, mask = (np.concatenate([arrays[f"{side}.{name}"] for side in sides]) for name in ("expected", "mask"))
        columns = np.concatenate([_some_columns(arrays[f"{side}.features"]) for side in sides])
        is_test = np.arange(len(mask)) >= len(arrays["training.mask"])
        held, rows = _format_1_split(log, *mask.shape), np.zeros(len(mask), np.uint64)
        if held.sum() == is_test.sum():
            rows[held.argsort(stable=True)] = fingerprints(values, mask)
        no_groups = np.empty(0, np.uint64)
        return cls(*_identifying(_varied_keys(values, columns, mask), is_test), no_groups, no_groups, rows, held)

    def arrays(self) -> dict[str, np.ndarray]:
        return {f"record.{field.name}": getattr(self, field.name) for field in fields(self)}

    def sides_in(self, log: Log, features: Floats, group: NDArray[np.intp]) -> EarlierSides:
        """Find the recorded episodes in `log`, which has `features` [N, K, F] and the groups `group` [N]."""

        def every_key(part: Log) -> Keys:
            columns = np.moveaxis(features if part is log else bed_features(part), 2, 0)
            return np.stack([fingerprints(each, part.mask) for each in (part.values, -part.cost, *columns)], 1)

        keys = of_whole_episodes(log, every_key)
        training, test = (_among(keys, side).sum(1) > 0 for side in (self.training, self.test))
        common = min(len(self.rows), len(group))
        if np.array_equal(_outcome_keys(log)[:common], self.rows[:common]):
            training[:common], test[:common] = ~self.held[:common], self.held[:common]
        # A name counts only for a group with no known episode, since a new log may number its groups afresh.
        is_new = (np.bincount(group, training | test) == 0) & (log.is_test is None)
        identities = group_identities(log, group)
        training |= (is_new & _among(identities, self.training_groups))[group]
        test |= (is_new & _among(identities, self.test_groups))[group]
        return EarlierSides(training, test & ~training)


def _some_columns(features: Floats) -> Floats:
    """Return the base score, and a few features from across the rest. A rank is alike in every episode."""
    own = np.linspace(0, features.shape[2] - 3, RECORDED_FEATURES).round().astype(int)
    return features[..., [*np.unique(own), -2]]


def _outcome_keys(log: Log) -> Keys:
    return of_whole_episodes(log, lambda part: fingerprints(part.values, part.mask))


def _varied_keys(values: Floats, columns: Floats, mask: Flags) -> Keys:
    """Return fingerprints [N, 1 + C] of the values and of each of `columns` [N, K, C], or 0 where they do not vary."""
    return np.stack(
        [fingerprints(each, mask) * varies(each, mask) for each in (values, *np.moveaxis(columns, 2, 0))], 1
    )


def _identifying(varied_keys: Keys, held: Flags) -> tuple[Keys, Keys]:
    """Return the sorted fingerprints of each side's episodes, in the columns that tell episodes apart."""
    training, test = [np.empty(0, np.uint64)], [np.empty(0, np.uint64)]
    for keys in varied_keys.T:
        ours, theirs = np.setdiff1d(keys[~held], np.uint64(0)), np.setdiff1d(keys[held], np.uint64(0))
        if len(both := np.intersect1d(ours, theirs)) <= MOST_COLLISIONS * (len(ours) + len(theirs)):
            training.append(np.setdiff1d(ours, both))
            test.append(np.setdiff1d(theirs, both))
    return np.unique(np.concatenate(training)), np.unique(np.concatenate(test))


def _among(keys: Keys, ascending: Keys) -> Flags:
    return np.searchsorted(ascending, keys, "right") > np.searchsorted(ascending, keys)


def _format_1_split(log: Log, episodes: int, candidates: int) -> Flags:
    """Return the rows that format 1 held out, if its log was the first `episodes` of this one."""
    group = np.arange(episodes)
    if log.group is not None and len(log.group) >= episodes:
        group = np.unique(log.group[:episodes], return_inverse=True)[1]
    sizes, held = np.bincount(group), []
    room = min(round(0.4 * episodes), 8192, 1_000_000 // candidates)
    for each in np.random.default_rng(0).permutation(len(sizes)):
        if sizes[each] <= room:
            room -= sizes[each]
            held.append(each)
    return np.isin(group, held)
