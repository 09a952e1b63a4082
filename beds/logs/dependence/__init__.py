"""Puts the episodes of a log that depend on one another into groups.

The user's own `group` is trusted. Without one, groups are found from the data: episodes that start alike and turn out
alike, and runs of episodes that resemble their neighbours. Copies of an episode always join its group.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from beds.logs.dependence.clusters import find_clusters
from beds.logs.dependence.copies import components, find_originals
from beds.logs.dependence.runs import cut_into_runs, find_period, find_persistence
from beds.logs.dependence.summaries import Description, Summary, group_sums
from beds.logs.labels import FEWEST_GROUPS
from beds.logs.log import Log, centred, varies
from resolvent.errors import BadLog

TO_GROUP, TO_REFUSE = 1e-3, 1e-6  # p-values. Needless groups cost a little power, and a needless refusal costs more
COMMON = 0.25  # a cluster with this share of the episodes is a common state, such as being at rest, and not one start
MOST_CONTEXT_COLUMNS = 8
REMEDY = (
    "Give a `group` for each episode, such as its run or its start. If you know that the episodes are independent, "
    "give `group=numpy.arange(N)`."
)


@dataclass(frozen=True)
class Grouping:
    """The groups of a log."""

    group: NDArray[np.intp]  # [N], from 0
    original: NDArray[np.intp]  # [N] the first episode with the same candidates, which is usually the episode itself
    notes: tuple[str, ...]  # sentences for the user, on the groups that they did not give


def find_groups(log: Log) -> Grouping:
    """Group the episodes of `log`. Raises `BadLog` if they depend on one another and form too few groups to test on."""
    episodes, original = np.arange(len(log.mask)), find_originals(log)
    if len(np.unique(original)) < FEWEST_GROUPS:  # a fixed menu of candidates, which says nothing about dependence
        original = episodes
    at_rest = (np.bincount(original)[original] > COMMON * len(episodes)) & ~varies(log.values, log.mask)
    original = np.where(at_rest, episodes, original)
    given = episodes if log.group is None else log.group
    group = components(given, given[original], given.max() + 1)[given]
    causes = ["some episodes repeat another's candidates"] if group.max() < given.max() else []
    if log.group is None:
        _check_starts(log, description := Description.of(log))
        # Groups can be alike in their turn, as runs are that share a start. Each pass leaves fewer of them.
        while group.max() + 1 >= 2 * FEWEST_GROUPS and (found := _best_partition(description.merged(group))):
            group = found[0][group]
            causes.append(found[1])
    if (groups := group.max() + 1) < FEWEST_GROUPS:
        raise BadLog(
            f"So many episodes repeat one in another `group` that only {groups} groups are independent, and at least "
            f"{FEWEST_GROUPS} are needed. Remove the copies, or log more starts."
        )
    note = f"The episodes are not independent: {', and '.join(dict.fromkeys(causes))}. "
    note += f"They are treated as {groups:,} groups, each held out whole. "
    note += REMEDY if log.group is None else "Copies have joined their original's `group`."
    return Grouping(group, original, (note,) if causes else ())


def _best_partition(description: Description) -> tuple[NDArray[np.intp], str] | None:
    """Return the groups that explain the most, with a phrase that says what they are."""
    outcomes = description.outcome_summaries()
    summaries = outcomes + description.input_summaries()
    candidates = [
        (group, cause)
        for group, cause in _repeats(description)
        if any(summary.likeness(group)[1] < TO_GROUP for summary in outcomes)
    ]
    count, doubts = len(description.level), []
    for period in {1, find_period(summaries) or 1}:
        order = np.argsort(np.arange(count) % period, stable=True)
        reordered = [replace(each, vectors=each.vectors[order], present=each.present[order]) for each in summaries]
        runs, too_long = _runs(reordered)
        doubts += too_long
        if runs is None and too_long and period >= FEWEST_GROUPS:
            runs = order % period
        if runs is not None and runs.max() + 1 < count:
            neighbours = "their neighbours in the log" if period == 1 else f"those {period:,} rows away"
            candidates.append((runs[order.argsort()], f"they resemble {neighbours}, as the steps of a run do"))
    if candidates:
        # Of two that explain about as much, the earlier is the more exact.
        explained = np.array([sum(each.likeness(group)[0] for each in summaries) for group, _ in candidates])
        return candidates[int(np.argmax(explained >= 0.9 * explained.max()))]
    if doubts:
        raise BadLog(
            f"There is no `group`, and the model errs alike over long stretches of the log, each about "
            f"{max(doubts) / count:.0%} of it. If those are runs, they are too few to show what holds on a new run: "
            f"log at least {FEWEST_GROUPS}. {REMEDY}"
        )
    return None


def _repeats(description: Description) -> Iterator[tuple[NDArray[np.intp], str]]:
    start, alike = np.hstack([description.goal, description.inputs]), "they repeat the same starts"
    views = [(description.goal, "they repeat the same goals"), (description.context, alike), (start, alike)]
    if description.context.shape[1] > 1:  # one column may be fixed for a run while the others move
        repeats = [len(np.unique(column)) for column in description.context.T]
        views += [(description.context[:, [at]], alike) for at in np.argsort(repeats)[:MOST_CONTEXT_COLUMNS]]
    if description.error.size:
        views += [(np.hstack([start, description.error]), alike), (description.error, "they repeat the same errors")]
    for columns, cause in views:
        for cluster in (each for each in find_clusters(columns) if each.max() + 1 >= FEWEST_GROUPS):
            is_common = np.bincount(cluster)[cluster] > COMMON * len(cluster)
            yield np.unique(np.where(is_common, -1 - np.arange(len(cluster)), cluster), return_inverse=True)[1], cause


def _runs(summaries: list[Summary]) -> tuple[NDArray[np.intp] | None, list[float]]:
    """Return the runs, and the lengths of any in the model's errors that are too long to hold out.

    Inputs that change slowly are no such cause for doubt, since a log may be sorted, or joined from two.
    """
    found = [each for summary in summaries if (each := find_persistence(summary))]
    usable, too_long = [], []
    for each in found:
        is_long = each.length * FEWEST_GROUPS > 1.25 * len(each.summary.present)  # the estimate is rough
        if is_long and each.summary.misleads and each.p_value < TO_REFUSE:
            too_long.append(each.length)
        elif each.summary.misleads or not is_long:
            usable.append(each)
    return cut_into_runs(usable, FEWEST_GROUPS) if usable else None, too_long


def _check_starts(log: Log, description: Description) -> None:
    """Refuse a log of a few start and goal pairs with errors of their own, which show nothing general."""
    clusterings = find_clusters(description.goal)
    if log.predicted is None or not clusterings or (pairs := clusterings[0].max() + 1) >= FEWEST_GROUPS:
        return
    cluster, counts = clusterings[0], log.mask.sum(1)
    centres = log.predicted.sum(1) / counts[:, None]
    scatter = np.square(centres - (group_sums(centres, cluster) / np.bincount(cluster)[:, None])[cluster]).sum(1).mean()
    some = slice(None, None, len(counts) // 200 + 1)
    by_chance = np.square(centred(log.predicted[some], log.mask[some])).sum((1, 2)) / (counts * (counts - 1))[some]
    error = Summary.of(description.error, description.has_choice, misleads=True)
    if scatter < 2 * by_chance.mean() and error and error.likeness(cluster)[1] < TO_REFUSE:
        raise BadLog(
            f"There is no `group`, and the episodes repeat only {pairs} pairs of start and goal, each with an error of "
            f"its own. That is too few to show what holds at a new start: log at least {FEWEST_GROUPS}. {REMEDY}"
        )
