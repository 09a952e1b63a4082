"""Splits a log into training and test episodes, a whole group at a time."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from beds.logs.log import Log
from beds.logs.splitting.identity import episode_identities, group_identities
from resolvent.errors import BadLog

TEST_SHARE = 0.4
MOST_TEST_EPISODES, MOST_TEST_CANDIDATES = 8192, 1_000_000
LEAST_TEST_ROOM = 256  # episodes, however many candidates they have: fewer would hide most gains
FEWEST_EPISODES, FEWEST_GROUPS, WANTED_GROUPS = 20, 3, 4  # on each side
MOST_STRADDLING = 0.1  # the share of the user's test episodes that may lie in a found group with training episodes

Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class EarlierSides:
    """Where a log's episodes lay in the bed that it replaces. An episode that is in neither array is new."""

    training: Flags  # [N]
    test: Flags  # [N]


@dataclass(frozen=True)
class Split:
    """The two sides. A few episodes of a very long log are in neither: they are held out, and not needed."""

    training: Flags  # [N]
    test: Flags  # [N]
    notes: tuple[str, ...]  # sentences for the user


def split_log(log: Log, group: NDArray[np.intp], earlier: EarlierSides | None = None) -> Split:
    """Split `log` by the user's own `split`, or else by the identity of each of the groups in `group` [N].

    With `earlier`, episodes keep their sides, and none that was trained on is ever tested on. Raises `BadLog` if that,
    or the user's split, leaves too little on a side or divides a group.
    """
    notes = []
    if log.is_test is None:
        held = _by_identity(log, group, earlier)
    else:
        held = log.is_test
        _check_own_split(log, held, group, earlier)
        notes.append(f"Your `split` is used: {(~held).sum():,} episodes to train on, and {held.sum():,} to test on.")
    for side, verb in ((held, "test"), (~held, "train")):
        if side.sum() < FEWEST_EPISODES or len(np.unique(group[side])) < FEWEST_GROUPS:
            raise BadLog(_too_few(log, group, side, verb, earlier))
    if earlier:
        known = np.count_nonzero(earlier.training | earlier.test)
        notes.append(f"{known:,} of the {len(held):,} episodes, or their groups, were in the bed that this replaces.")
        if moved := np.count_nonzero(earlier.test & ~held):
            why = "by your `split`" if log.is_test is not None else "as they share a group with training episodes"
            notes.append(f"{moved:,} of its test episodes are now for training, {why}.")
    test, room = (
        held.copy(),
        int(np.clip(MOST_TEST_CANDIDATES // log.mask.shape[1], LEAST_TEST_ROOM, MOST_TEST_EPISODES)),
    )
    if (spare := held.sum() - room) > 0:
        test[np.flatnonzero(held)[episode_identities(log)[held].argsort()[room:]]] = False
        notes.append(f"A test set holds at most {room:,} episodes, so {spare:,} more that are held out are not used.")
    return Split(~held, test, tuple(notes))


def _by_identity(log: Log, group: NDArray[np.intp], earlier: EarlierSides | None) -> Flags:
    """Hold out the groups whose identity, read as a fraction, is under the test share."""
    fraction, sizes = group_identities(log, group) / 2.0**64, np.bincount(group)
    held, is_new = fraction < TEST_SHARE, np.ones(len(sizes), bool)
    if earlier:
        trained, tested = (np.bincount(group, side) > 0 for side in (earlier.training, earlier.test))
        held, is_new = (held | tested) & ~trained, ~(trained | tested)
    # With few groups, chance can leave a side almost empty. It then takes the new groups that came nearest to it.
    for side, nearest_first in ((False, np.argsort(-fraction)), (True, np.argsort(fraction))):
        for each in nearest_first[(is_new & (held != side))[nearest_first]]:
            if (held == side).sum() >= WANTED_GROUPS and sizes[held == side].sum() >= FEWEST_EPISODES:
                break
            held[each] = side
    return held[group]


def _check_own_split(log: Log, held: Flags, group: NDArray[np.intp], earlier: EarlierSides | None) -> None:
    if earlier and (seen := held & earlier.training).any():
        raise BadLog(
            f"`split` would test on {seen.sum():,} episodes that the stored bed trained on, such as episode "
            f"{log.rows[seen.argmax()]}, and submitters may have learned their labels. Keep those for training."
        )
    if log.group is not None and (divided := held & np.isin(log.group, log.group[~held])).any():
        name = log.group_names[log.group[divided.argmax()]]
        raise BadLog(f"`split` puts the group {name!r:.60} on both sides. Give all of a group's episodes one side.")
    if (straddling := np.isin(group[held], group[~held])).sum() > MOST_STRADDLING * held.sum():
        raise BadLog(
            f"`split` divides episodes that depend on one another: {straddling.sum():,} of its {held.sum():,} test "
            "episodes share a run or a start with training episodes. Split by run or start, and give it as `group`; "
            "or leave `split` out."
        )


def _too_few(log: Log, group: NDArray[np.intp], side: Flags, verb: str, earlier: EarlierSides | None) -> str:
    found = (
        f"leaves only {side.sum()} episodes in {len(np.unique(group[side]))} groups to {verb} on, and at least "
        f"{FEWEST_EPISODES} in {FEWEST_GROUPS} are needed"
    )
    if log.is_test is not None:
        return f"`split` {found}."
    if earlier and (earlier.training | earlier.test).any():
        return (
            f"Keeping the stored bed's sides {found}, since a group that was trained on is never tested on. Add new "
            "runs to the log. If nobody has submitted to the bed, you can instead remove it and add it again."
        )
    largest = np.bincount(group).max()
    return f"`group` {found}. Its largest holds {largest:,} of {len(group):,}. Log more groups, or smaller ones."
