"""Brings a log's episodes to one K, in memory that follows their real candidates however much their sizes differ."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beds.logs.log import Log, Outcome, check_log
from beds.logs.reading.arrays import Arrays
from beds.logs.reading.columns import SYNONYMS, Columns
from beds.logs.reading.sources import Source, read_source
from resolvent.errors import BadLog

MOST_PADDING, FEW_PLACES = 4, 1 << 21  # a log may grow so many times by padding, or to so many places
BY_CANDIDATE = ("values", "cost", "mask", "base_scores", "predicted", "realised", "features")
BY_EPISODE = ("rows", "group", "is_test", "goal")

Part = tuple[NDArray[np.intp], Log]  # some episodes' places in a log, and their arrays


def read_padded(source: Source, fewest: int, objective: Outcome | None = None, columns: Columns | None = None) -> Log:
    """Read at least `fewest` episodes, with one K. `daedalus.read_log` describes the arguments. Raises `BadLog`."""
    return checked(read_source(source, columns or {}), fewest, objective)


def checked(arrays: Arrays, fewest: int, objective: Outcome | None) -> Log:
    """Check the episodes, and pad them to one K. If that would waste much memory, the largest are `shortlisted`."""
    sizes = arrays.sizes
    if sizes is None or len(sizes) * sizes.max() <= max(MOST_PADDING * sizes.sum(), FEW_PLACES):
        return check_log(arrays.padded(), fewest, objective)
    outline = check_log(arrays.padded(most=2), fewest, objective)
    return shortlisted(tuple(_by_size(arrays, outline)))


def shortlisted(parts: Sequence[Part]) -> Log:
    """Join the parts into one log, in which the largest episodes keep only the candidates that the planner rates best.

    The planner's pick stays the same, and a gain on this log is the gain of re-ranking that shortlist.
    """
    first, sizes = parts[0][1], np.concatenate([part.mask.sum(1) for _, part in parts])
    most, rng = int(min(sizes.max(), MOST_PADDING * sizes.mean())), np.random.default_rng(0)
    joined: dict[str, Any] = {}
    for name in (*BY_CANDIDATE, *BY_EPISODE):
        if (array := getattr(first, name)) is not None:
            shape = (most, *array.shape[2:]) if name in BY_CANDIDATE else array.shape[1:]
            joined[name] = np.zeros((len(sizes), *shape), array.dtype)
    for places, part in parts:
        kept = np.sort(np.lexsort((rng.random(part.mask.shape), part.base_scores, ~part.mask))[:, :most])
        for name, array in joined.items():
            if name in BY_CANDIDATE:
                array[places, : kept.shape[1]] = getattr(part, name)[np.arange(len(kept))[:, None], kept]
            else:
                array[places] = getattr(part, name)
    notes = first.notes
    if cut := np.count_nonzero(sizes > most):
        which = "a random" if first.baseline == "random" else "the planner's best"
        notes += (
            f"Episodes with over {most:,} candidates, of which there are {cut:,}, keep only {which} {most:,}, as the "
            "log would otherwise be mostly padding. `evaluate` and `fit` use every candidate.",
        )
    return replace(first, **joined, scores={}, notes=notes, uncut=tuple(parts))


def _by_size(arrays: Arrays, outline: Log) -> Iterator[Part]:
    """Yield parts in which no episode is twice the size of another. `outline` has a few candidates of every episode."""
    assert arrays.sizes is not None
    named = {role: each for role, each in arrays.named.items() if SYNONYMS.get(role, role) not in ("group", "split")}
    levels = np.ceil(np.log2(arrays.sizes[outline.rows])).astype(int)
    for level in np.unique(levels):
        places = np.flatnonzero(levels == level)
        try:
            part = check_log(replace(arrays, named=named).padded(outline.rows[places]), len(places), outline.objective)
        except BadLog as error:
            raise BadLog(f"Among the episodes of {2**level // 2 + 1:,} to {2**level:,} candidates: {error}") from None
        labels = {name: each[places] for name in BY_EPISODE if (each := getattr(outline, name)) is not None}
        yield places, replace(part, **labels, group_names=outline.group_names, dropped=outline.dropped)
