"""`evaluate`: paired gains of any rankers on a log."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from beds.figures import Interval
from beds.intervals import Estimate, Range, mean_interval, paired_difference
from beds.logs.planner_log import PlannerLog, as_log
from beds.picks import estimate_picks
from beds.scoring.metrics import in_ranked_order, mean_of_top, ndcg, ndcg_gains, pick_among
from beds.scoring.results import Evaluation, Figures, Pair, RankerFigures
from beds.scoring.scorers import scores_of
from resolvent.errors import UsageError
from resolvent.objectives import OBJECTIVES

ELITE = 10  # CEM usually keeps one candidate in so many


@dataclass(frozen=True)
class _Measured:
    """One ranker's scores for each block of the log, and its figures [N] for each episode."""

    scores: list[np.ndarray]
    pick: np.ndarray
    top: np.ndarray
    ndcg: np.ndarray
    among: dict[int, np.ndarray]


def evaluate(log: Any, rankers: Any = None, *, top_k: int | None = None, ndcg_at: int = 10) -> Evaluation:
    """Score rankers on every episode of `log`, against its base scores and one another. No sandbox is used.

    Args:
        log: Usually `read_log(...).test`. Anything that `read_log` reads is taken whole.
        rankers: A dict by name, or one ranker. Default: the columns that were named as `scores`. Higher scores are
            better. A ranker is one of: scores [N, K], or one for each real candidate in order; the name of such a
            column; a function of NumPy features [B, K, F], and of `mask` [B, K] if it takes one; a torch module that
            takes the same; a model whose `predict` takes rows [R, F]; a reranker.
        top_k: How many candidates the planner keeps. Default: a tenth of each episode's, rounded up.
        ndcg_at: How many candidates NDCG counts.

    Raises:
        UsageError: If scores have the wrong shape or are NaN, or the log has fewer than two groups.
    """
    log = as_log(log)
    if rankers is None:
        rankers = {name: name for name in log.score_names}
    rankers = rankers if isinstance(rankers, Mapping) else {"ranker": rankers}
    for option, count in (("top_k", 1 if top_k is None else top_k), ("ndcg_at", ndcg_at)):
        if not isinstance(count, int | np.integer) or count < 1:
            raise UsageError(f"`{option}` is {count!r:.40}, and must be a whole number from 1.")
    if log.group.max() < 1:
        raise UsageError("An interval needs at least two episodes that are not in the same group.")

    base = _measure([-block.base_scores for block in log.blocks], log, top_k, ndcg_at)
    measured = {
        str(name): _measure(scores_of(str(name), ranker, log), log, top_k, ndcg_at) for name, ranker in rankers.items()
    }
    best_first = sorted(measured, key=lambda name: -measured[name].pick.mean())
    return Evaluation(
        episodes=len(log),
        groups=int(log.group.max()) + 1,
        candidates=log.candidates,
        label=log.label,
        baseline=log.baseline,
        top_k=top_k,
        ndcg_at=ndcg_at,
        base=_figures(base, log),
        rankers={name: _with_gains(each, base, log) for name, each in measured.items()},
        pairs=[
            Pair(ranker=one, rival=other, gain=_picks(measured[one], measured[other], log).interval())
            for one, other in combinations(best_first, 2)
        ],
    )


def _measure(scores: list[np.ndarray], log: PlannerLog, top_k: int | None, ndcg_at: int) -> _Measured:
    counts = [2**power for power in range(1, (log.candidates - 1).bit_length())]
    figures = np.empty((3 + len(counts), len(log)))
    for block, each in zip(log.blocks, scores, strict=True):
        ranked, sizes = in_ranked_order(each, block.values, block.mask), block.mask.sum(1)
        figures[:, block.places] = (
            ranked[:, 0],
            mean_of_top(ranked, np.ceil(sizes / ELITE) if top_k is None else sizes.clip(max=top_k)),
            ndcg(each, ndcg_gains(block.values, block.mask, log.label), block.mask, ndcg_at),
            *(pick_among(ranked, sizes, count) for count in counts),
        )
    return _Measured(scores, figures[0], figures[1], figures[2], dict(zip(counts, figures[3:], strict=True)))


def _picks(ours: _Measured, theirs: _Measured | None, log: PlannerLog) -> Estimate:
    if len(log.blocks) > 1:
        others = np.zeros(len(log)) if theirs is None else theirs.pick
        return paired_difference(ours.pick, others, log.group, _bounds(log, is_gain=theirs is not None))
    rival = None if theirs is None else theirs.scores[0]
    return estimate_picks(ours.scores[0], log.values, log.mask, log.group, log.label == "success", rival)


def _bounds(log: PlannerLog, is_gain: bool) -> Range | None:
    return (-1 if is_gain else 0, 1) if log.label == "success" else None


def _figures(ours: _Measured, log: PlannerLog) -> Figures:
    sign = OBJECTIVES[log.label].sign
    return Figures(
        score=_picks(ours, None, log).interval(sign=sign),
        top_k=mean_interval(sign * ours.top, log.group, bounds=_bounds(log, is_gain=False)),
        ndcg=mean_interval(ours.ndcg, log.group, bounds=(0, 1)),
    )


def _with_gains(ours: _Measured, base: _Measured, log: PlannerLog) -> RankerFigures:
    def gain_in(difference: np.ndarray) -> Interval:
        return mean_interval(difference, log.group, bounds=_bounds(log, is_gain=True))

    gain = _picks(ours, base, log).interval()
    among = {count: gain_in(each - base.among[count]) for count, each in ours.among.items()}
    return RankerFigures(
        **dict(_figures(ours, log)),
        gain=gain,
        top_k_gain=gain_in(ours.top - base.top),
        ndcg_gain=mean_interval(ours.ndcg - base.ndcg, log.group),
        gain_by_candidates=among | {log.candidates: gain},
    )
