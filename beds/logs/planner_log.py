"""The log that users hold: its arrays, and the split that a bed of it uses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beds.bed import Floats
from beds.logs.arrays import Arrays
from beds.logs.baseline import baseline_notes
from beds.logs.bed_file import feature_names
from beds.logs.dependence import find_groups
from beds.logs.files import check_size
from beds.logs.labels import BASE
from beds.logs.log import Log, Outcome, check_log, is_mostly_padding
from beds.logs.sources import Source, read_source
from beds.logs.split import Split, split_log
from resolvent.errors import BadLog

FEWEST_TO_SEARCH = 40  # dependence cannot be found among fewer episodes, and they are too few to split
SAMPLED_CANDIDATES = 32  # of each episode, to find the groups of a log that would be mostly padding
PIECE_NUMBERS = 1 << 21

Rows = NDArray[np.intp]


@dataclass(frozen=True, repr=False, eq=False)
class PlannerLog:
    """N episodes of up to K candidates, which `read_log` returns. In its arrays, padding holds 0.

    Episodes of very different sizes are kept in blocks of like size. `evaluate` and `fit` work on those, and such a
    log's padded arrays are made only if they are asked for.
    """

    blocks: tuple[tuple[Rows, Log], ...]  # some episodes' places in this log, and their arrays
    group: Rows  # [N], from 0: episodes that depend on one another, as given or as found
    rows: Rows  # [N] each episode's place in the source
    notes: tuple[str, ...]  # sentences on what was taken as what, and what was found
    split: Split | str  # or why there is none

    def __len__(self) -> int:
        return len(self.group)

    def __repr__(self) -> str:
        size = f"{len(self):,} episodes of up to {self.candidates:,} candidates, with {len(self.feature_names):,} "
        return "\n".join([f"{size}features. The label is the {self.label}.", *self.notes])

    @property
    def first_block(self) -> Log:
        return self.blocks[0][1]

    @property
    def candidates(self) -> int:
        return max(block.mask.shape[1] for _, block in self.blocks)

    @property
    def label(self) -> str:
        """What the outcomes are: "cost", "reward", "relevance" or "success"."""
        block = self.first_block
        return "success" if block.objective == "success" else block.reward or "cost"

    @property
    def feature_names(self) -> tuple[str, ...]:
        block = self.first_block
        count = shown_features(block, slice(1)).shape[2] + len(BASE)
        return feature_names(count, block.features is None, block.feature_names)[: -len(BASE)]

    @cached_property
    def features(self) -> Floats:
        """[N, K, F] in float32: the log's own, or else each predicted end less the goal, and then the goal."""
        return self.joined([shown_features(block) for _, block in self.blocks])

    @cached_property
    def values(self) -> Floats:
        """[N, K], higher is better: a success, reward or relevance, or minus the cost."""
        return self.joined([block.values for _, block in self.blocks])

    @cached_property
    def mask(self) -> NDArray[np.bool_]:
        """[N, K], True for a real candidate."""
        return self.joined([block.mask for _, block in self.blocks])

    @cached_property
    def base_scores(self) -> np.ndarray:
        """[N, K], the planner's own costs. They are all 0 if the log has none."""
        return self.joined([block.base_scores for _, block in self.blocks])

    @cached_property
    def train(self) -> "PlannerLog":
        """The episodes that a bed of this log trains on. Raises `BadLog` if the log cannot be split."""
        return self[self._sides().training]

    @cached_property
    def test(self) -> "PlannerLog":
        """The episodes that a bed of this log holds out. Raises `BadLog` if the log cannot be split."""
        return self[self._sides().test]

    def __getitem__(self, chosen: Any) -> "PlannerLog":
        """Return a log of the episodes that a slice, indices or flags [N] choose, in the order that they have here."""
        is_kept = np.zeros(len(self), bool)
        is_kept[chosen] = True
        if not is_kept.any():
            raise BadLog("No episode was chosen.")
        place = is_kept.cumsum() - 1
        blocks = [(place[at[kept]], _select(block, kept)) for at, block in self.blocks if (kept := is_kept[at]).any()]
        why = "This log is a part of another, and is not split again."
        return PlannerLog(tuple(blocks), _renumbered(self.group[is_kept]), self.rows[is_kept], (), why)

    def with_base(self) -> "PlannerLog":
        """Return this log with the two more features that a bed shows a ranker: the base score and its rank."""
        from beds.logs.build import bed_features

        names = (*self.feature_names, *BASE)
        blocks = ((at, replace(each, features=bed_features(each), feature_names=names)) for at, each in self.blocks)
        return replace(self, blocks=tuple(blocks))

    def pieces(self) -> Iterator[tuple[Rows, Log]]:
        """Yield all the episodes a few at a time, with their places in this log."""
        for at, block in self.blocks:
            step = max(1, PIECE_NUMBERS // (block.mask.shape[1] * len(self.feature_names)))
            for start in range(0, len(at), step):
                yield at[start : start + step], _select(block, slice(start, start + step))

    def joined(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        """Pad an array of each block into one array [N, K, ...]. Raises `BadLog` if that is over the size limit."""
        if len(parts) == 1:
            return parts[0]
        check_size([len(self) * self.candidates * parts[0][0, :1].nbytes])
        whole = np.zeros((len(self), self.candidates, *parts[0].shape[2:]), parts[0].dtype)
        for (at, _), part in zip(self.blocks, parts, strict=True):
            whole[at, : part.shape[1]] = part
        return whole

    def _sides(self) -> Split:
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
    arrays = _with_features(read_source(source, columns))
    if arrays.sizes is not None and is_mostly_padding(arrays.sizes):
        whole = check_log(arrays.padded(most=SAMPLED_CANDIDATES), 2, objective)
        blocks = tuple(_by_size(arrays, whole))
    else:
        whole = check_log(arrays.padded(), 2, objective)
        blocks = ((np.arange(len(whole.mask)), whole),)
    group, notes = np.arange(len(whole.mask)) if whole.group is None else whole.group, list(arrays.notes)
    if whole.dropped:
        notes.append(f"{whole.dropped:,} episodes have fewer than two real candidates, and are left out.")
    split: Split | str = f"The log has {len(group)} episodes, and at least {FEWEST_TO_SEARCH} are needed to split it."
    if len(group) >= FEWEST_TO_SEARCH:
        grouping = find_groups(whole)
        group, notes = grouping.group, [*notes, *grouping.notes]
        try:
            split = split_log(whole, group)
            notes += split.notes
        except BadLog as error:  # the log can still be evaluated whole
            split = str(error)
    return PlannerLog(blocks, _renumbered(group), whole.rows, (*notes, *baseline_notes(whole, group)), split)


def as_log(source: Source) -> PlannerLog:
    """Return `source` if it is a log already, and otherwise read it."""
    return source if isinstance(source, PlannerLog) else read_log(source)


def shown_features(log: Log, rows: slice = slice(None)) -> Floats:
    """Return the features [N, K, F] that a bed shows a ranker, without the base score and its rank."""
    if log.features is not None:
        return log.features[rows].astype(np.float32, copy=False)
    assert log.predicted is not None
    assert log.goal is not None
    offset, goal = log.predicted[rows] - log.goal[rows, None], log.goal[rows, None]
    return np.concatenate([offset, np.broadcast_to(goal, offset.shape)], 2, dtype=np.float32) * log.mask[rows, :, None]


def _with_features(arrays: Arrays) -> Arrays:
    """Give one blank feature to a log that holds only outcomes and scores, since `evaluate` needs no more."""
    label = arrays.named.get("cost", arrays.named.get("success"))
    if label is None or arrays.named.keys() & {"features", "predicted"}:
        return arrays
    return replace(arrays, named=arrays.named | {"features": np.zeros((*label.shape, 1), np.float32)})


def _by_size(arrays: Arrays, whole: Log) -> Iterator[tuple[Rows, Log]]:
    """Yield blocks in which no episode is twice the size of another."""
    assert arrays.sizes is not None
    unlabelled = replace(arrays, named={key: each for key, each in arrays.named.items() if key != "group"})
    level = np.ceil(np.log2(arrays.sizes[whole.rows]))
    for at in (np.flatnonzero(level == each) for each in np.unique(level)):
        yield at, check_log(unlabelled.padded(whole.rows[at]), len(at), whole.objective)


def _select(log: Log, rows: NDArray[np.bool_] | slice) -> Log:
    parts: dict[str, Any] = {each.name: getattr(log, each.name) for each in fields(log)}
    parts |= {name: part[rows] for name, part in parts.items() if isinstance(part, np.ndarray)}
    parts["scores"] = {name: each[rows] for name, each in log.scores.items()}
    return Log(**parts)


def _renumbered(group: Rows) -> Rows:
    """Number the groups in the order of their first episodes, so that how they were named does not matter."""
    _, first, which = np.unique(group, return_index=True, return_inverse=True)
    return first.argsort().argsort()[which]
