"""The log that users hold: its arrays, and the split that a bed of it uses."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from beds.bed import Floats
from beds.logs.baseline import baseline_notes
from beds.logs.dependence import find_groups
from beds.logs.features import bed_feature_names, bed_features, own_features
from beds.logs.labels import BASE
from beds.logs.log import Label, Log, Outcome
from beds.logs.ragged import checked, shortlisted
from beds.logs.reading.arrays import Arrays
from beds.logs.reading.files import check_size
from beds.logs.reading.sources import Source, read_source
from beds.logs.splitting.sides import split_log
from resolvent.errors import BadLog

FEWEST_TO_SEARCH = 40  # dependence cannot be found among fewer episodes, and they are too few to split
PIECE_NUMBERS = 1 << 21

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Block:
    """Episodes of like size. It holds their arrays [n, K], and shares their features with the log that was read."""

    places: Rows  # [n] where they stand in the `PlannerLog`
    values: Floats
    mask: NDArray[np.bool_]
    base_scores: np.ndarray
    scores: Mapping[str, np.ndarray]
    source: Log
    rows: Rows | None  # [n] where they stand in `source`; None if they are all of it

    @classmethod
    def of(cls, places: Rows, source: Log, rows: Rows | None = None) -> Self:
        some = slice(None) if rows is None else rows
        scores = {name: each[some] for name, each in source.scores.items()}
        return cls(places, source.values[some], source.mask[some], source.base_scores[some], scores, source, rows)

    def episodes(self, some: slice = slice(None)) -> Log:
        """Return these episodes, or `some` of them, with all their arrays."""
        return self.source.select(some if self.rows is None else self.rows[some])

    def pieces(self) -> Iterator[tuple[Rows, Log]]:
        """Yield the episodes a few at a time, with their places."""
        step = max(1, PIECE_NUMBERS // (self.mask.shape[1] * len(bed_feature_names(self.source))))
        for some in (slice(start, start + step) for start in range(0, len(self.places), step)):
            yield self.places[some], self.episodes(some)


@dataclass(frozen=True, repr=False, eq=False)
class PlannerLog:
    """N episodes of up to K candidates, which `read_log` returns. In its arrays, padding holds 0.

    `read_log` does all the checking, grouping and splitting. `train`, `test` and `log[indices]` share this log's
    features, and episodes of very different sizes are kept in blocks of like size. `evaluate` and `fit` work on them
    where they are, so they are copied into one padded array only for a caller who asks for it.
    """

    blocks: tuple[Block, ...]
    group: Rows  # [N], from 0: episodes that depend on one another, as given or as found
    rows: Rows  # [N] each episode's place in the source
    label: Label  # what the outcomes are
    baseline: Literal["base_scores", "distance", "random"]  # where the base scores come from
    feature_names: tuple[str, ...]
    notes: tuple[str, ...]  # sentences on what was taken as what, and what was found
    split: "tuple[PlannerLog, PlannerLog] | str"  # the training and test sides, or why there are none

    def __len__(self) -> int:
        return len(self.group)

    def __repr__(self) -> str:
        size = f"{len(self):,} episodes of up to {self.candidates:,} candidates, with {len(self.feature_names):,} "
        return "\n".join([f"{size}features. The label is the {self.label}.", *self.notes])

    @property
    def candidates(self) -> int:
        return max(block.mask.shape[1] for block in self.blocks)

    @property
    def score_names(self) -> tuple[str, ...]:
        """The columns that were given to `read_log` as `scores`."""
        return tuple(self.blocks[0].scores)

    @cached_property
    def features(self) -> Floats:
        """[N, K, F] in float32: the log's own, or else each predicted end less the goal, and then the goal."""
        return self._padded([own_features(block.episodes()) for block in self.blocks])

    @cached_property
    def values(self) -> Floats:
        """[N, K], higher is better: a success, reward or relevance, or minus the cost."""
        return self._padded([block.values for block in self.blocks])

    @cached_property
    def mask(self) -> NDArray[np.bool_]:
        """[N, K], True for a real candidate."""
        return self._padded([block.mask for block in self.blocks])

    @cached_property
    def base_scores(self) -> np.ndarray:
        """[N, K], the planner's own costs. They are all 0 if the log has none."""
        return self._padded([block.base_scores for block in self.blocks])

    @property
    def train(self) -> "PlannerLog":
        """The episodes that a bed of this log trains on. Raises `BadLog` if the log cannot be split."""
        return self._sides()[0]

    @property
    def test(self) -> "PlannerLog":
        """The episodes that a bed of this log holds out. Raises `BadLog` if the log cannot be split."""
        return self._sides()[1]

    def __getitem__(self, chosen: Any) -> "PlannerLog":
        """Return a log of the episodes that a slice, indices or flags [N] choose, in the order that they have here."""
        is_kept = np.zeros(len(self), bool)
        is_kept[chosen] = True
        if not is_kept.any():
            raise BadLog("No episode was chosen.")
        place, blocks = is_kept.cumsum() - 1, []
        for block in self.blocks:
            if len(kept := np.flatnonzero(is_kept[block.places])):
                rows = kept if block.rows is None else block.rows[kept]
                blocks.append(Block.of(place[block.places[kept]], block.source, rows))
        why = "This log is a part of another, and is not split again."
        group = _renumbered(self.group[is_kept])
        return replace(self, blocks=tuple(blocks), group=group, rows=self.rows[is_kept], notes=(), split=why)

    def with_base(self) -> "PlannerLog":
        """Return this log with the two more features that a bed shows a ranker: the base score and its rank."""
        names, blocks = (*self.feature_names, *BASE), []
        for block in self.blocks:
            episodes = block.episodes()
            wider = replace(episodes, features=bed_features(episodes), feature_names=names)
            blocks.append(Block.of(block.places, wider))
        log = replace(self, blocks=tuple(blocks), feature_names=names)
        if isinstance(self.split, str):
            return log
        return replace(log, split=(log[np.isin(log.rows, self.train.rows)], log[np.isin(log.rows, self.test.rows)]))

    def in_one_block(self) -> Log:
        """Return the episodes with one K, as `diagnose` needs them."""
        parts = [(block.places, block.episodes()) for block in self.blocks]
        log = parts[0][1] if len(parts) == 1 else shortlisted(parts)
        return log if log.group is None else replace(log, group=self.group)

    def _padded(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        """Pad an array of each block into one array [N, K, ...]. Raises `BadLog` if that is over the size limit."""
        if len(parts) == 1:
            return parts[0]
        check_size([len(self) * self.candidates * parts[0][0, :1].nbytes])
        whole = np.zeros((len(self), self.candidates, *parts[0].shape[2:]), parts[0].dtype)
        for block, part in zip(self.blocks, parts, strict=True):
            whole[block.places, : part.shape[1]] = part
        return whole

    def _sides(self) -> "tuple[PlannerLog, PlannerLog]":
        if isinstance(self.split, str):
            raise BadLog(self.split)
        return self.split


def read_log(source: Source, *, objective: Outcome | None = None, **columns: str | Sequence[str]) -> PlannerLog:
    """Read logged episodes, check them, and split them as a bed would.

    Args:
        source: An npz, safetensors, torch, HDF5, Parquet, CSV or svmlight file; a dict of arrays or tensors; a list
            with such a dict for each episode; or a data frame. A table has one row a candidate.
        objective: The label to use, where the log has both `cost` and `success`.
        **columns: The name of each array or column that is not called after its role, as in `cost="miss"`. The roles
            are `episode`; `cost`, `reward`, `relevance` or `success`; `features`, `predicted`, `realised` and `goal`,
            which take a list or a pattern too; `base_scores`, `group`, `split` and `mask`; and `scores`, for columns
            that `evaluate` is to judge. By default, a table's features are its other columns of numbers.

    Raises:
        BadLog: If the log cannot be used. The message names the array or column at fault.
    """
    whole = checked(_with_features(read_source(source, columns)), 2, objective)
    episodes = np.arange(len(whole.mask))
    blocks = tuple(Block.of(*part) for part in whole.uncut or [(episodes, whole)])
    group, notes = episodes if whole.group is None else whole.group, list(blocks[0].source.notes)
    notes += whole.dropped_notes
    split, why_not = None, f"The log has {len(group)} episodes, and at least {FEWEST_TO_SEARCH} are needed to split it."
    if len(group) >= FEWEST_TO_SEARCH:
        grouping = find_groups(whole)
        group, notes = grouping.group, [*notes, *grouping.notes]
        try:
            split = split_log(whole, group)
            notes += split.notes
        except BadLog as error:  # the log can still be evaluated whole
            why_not = str(error)
    log = PlannerLog(
        blocks=blocks,
        group=_renumbered(group),
        rows=whole.rows,
        label=whole.label,
        baseline=whole.baseline,
        feature_names=bed_feature_names(whole)[: -len(BASE)],
        notes=(*notes, *baseline_notes(whole, group)),
        split=why_not,
    )
    return replace(log, split=(log[split.training], log[split.test])) if split else log


def as_log(source: Source) -> PlannerLog:
    """Return `source` if it is a log already, and otherwise read it."""
    return source if isinstance(source, PlannerLog) else read_log(source)


def _with_features(arrays: Arrays) -> Arrays:
    """Give one blank feature to a log that holds only outcomes and scores, since `evaluate` needs no more."""
    label = arrays.named.get("cost", arrays.named.get("success"))
    if label is None or arrays.named.keys() & {"features", "predicted"}:
        return arrays
    return replace(arrays, named=arrays.named | {"features": np.zeros((*label.shape, 1), np.float32)})


def _renumbered(group: Rows) -> Rows:
    """Number the groups in the order of their first episodes, so that how they were named does not matter."""
    _, first, which = np.unique(group, return_index=True, return_inverse=True)
    return first.argsort().argsort()[which]
