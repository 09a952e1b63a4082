"""The Ladder (Blum and Hardt, arXiv 1502.04585), which keeps a fixed test set honest under repeated submissions.

The paper's proof counts the different histories that a submitter could be shown, so it holds only if little is shown.
A submission that surely beats its owner's best *climbs*, and one number is released: its gain over the floor, rounded
to the bed's step. Every other figure and the outcome follow from that number and from constants of the bed. All other
verdicts that have touched the test labels end alike, however and by how much they fell short.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from beds.figures import Interval, figure
from beds.intervals import Estimate
from graders.stages import STAGES
from graders.statistics.baselines import Baselines
from graders.verdict import Ladder, Pool, PoolMember, Score, StageName, StageResult, Verdict
from resolvent.objectives import OBJECTIVES

SEES_LABELS = tuple(name for name, stage in STAGES.items() if stage.reads_test_labels)
FIRST_TRY_RISK = 0.025  # that a useless ranker climbs; the same as at the stage `floor`
LATER_TRIES_RISK = 0.015  # the same, summed over all of an owner's later tries


@dataclass(frozen=True)
class Scale:
    """The constants of a bed from which a released gain is turned into a verdict's other figures."""

    floor: Score  # where every owner starts
    step: float
    margin: float  # half the width of a gain's 95% interval, for a ranker that changes every pick
    blind: float  # the value of a random pick

    @classmethod
    def of(cls, baselines: Baselines) -> Self:
        """Measure them on a bed whose test set is fixed."""
        exact = Interval(value=0, low=0, high=0)
        floor = baselines.score(baselines.floor_scores[None]).model_copy(update={"gain": exact})
        assert floor.resolution is not None
        # A gain is the difference of two regrets, and a better ranker's regret scatters no more than the floor's.
        regret = baselines.estimate(baselines.exam.expected, baselines.floor_scores).interval()
        margin = math.sqrt(2) * (regret.high - regret.low) / 2
        return cls(floor, floor.resolution, math.hypot(margin, floor.resolution / 2), float(baselines.blind.mean()))


@dataclass(frozen=True)
class Entry:
    """What the Ladder needs besides a verdict. It is never shown or stored."""

    scale: Scale
    gain: Estimate  # the submission's, over the floor


def has_seen_labels(verdict: Verdict) -> bool:
    """Return whether anything in `verdict` can depend on a test label."""
    return any(stage.name in SEES_LABELS for stage in verdict.stages)


def confidence_after(misses: int) -> float:
    """Return the level of the interval that must lie above an owner's best, after that many tries that did not climb.

    The risks of all tries add up to 4%, however many there are, so trying again and again does not let luck in.
    """
    share = 1 / math.log2(misses + 1) - 1 / math.log2(misses + 2) if misses else 0
    return 1 - 2 * (LATER_TRIES_RISK * share if misses else FIRST_TRY_RISK)


def release(verdict: Verdict, entry: Entry, best: Score | None = None, misses: int = 0) -> Verdict:
    """Return what a server may show of a finished verdict that has seen the test labels.

    `best` is the owner's best released score on this board, if any. `misses` counts the owner's earlier submissions
    to this bed that ended as `below_ladder`.
    """
    scale, confidence = entry.scale, confidence_after(misses)
    best = best or scale.floor
    before = OBJECTIVES[best.objective].sign * (best.value - scale.floor.value)
    ladder = Ladder(climbed=False, before=best.value, step=scale.step, misses=misses)
    if verdict.outcome != "rejected" and verdict.pool and entry.gain.interval(confidence).low > before:
        gain = float(f"{round(entry.gain.mean / scale.step) * scale.step:.12g}")
        if gain > before + scale.step / 2:
            return _climbed(verdict, verdict.pool, gain, before, scale, ladder.model_copy(update={"climbed": True}))

    whose = "your best so far" if before > 0 else "the floor"
    reason = (
        f"It is not shown to beat {whose}, {figure(best.value)}, or else it failed `order`, `ceiling`, `report` or "
        f"`floor`. It must do so by a step of {scale.step:g}, after rounding, and at a confidence of "
        f"{100 * confidence:.6g}%, which rises with each try that falls short. This bed's test set is fixed, so no "
        "more is told, and `score` repeats that figure. Tune on data of your own, and submit only real advances."
    )
    withheld = SEES_LABELS[: SEES_LABELS.index("floor")]
    stages = [_result(name, "Not told, under the Ladder.", skipped=True) for name in withheld]
    ending = {"outcome": "rejected", "stopped_at": "floor", "code": "below_ladder", "reason": reason}
    return _with(verdict, [*stages, _result("floor", reason, passed=False)], ladder, score=best, pool=None, **ending)


def _climbed(verdict: Verdict, pool: Pool, gain: float, before: float, scale: Scale, ladder: Ladder) -> Verdict:
    """Rebuild the verdict from `gain`. Of `pool`, only the references' own scores are read."""
    score = _score(gain, before, scale)
    sign = OBJECTIVES[score.objective].sign
    members = [
        PoolMember(name=each.name, score=each.score, gain=_around(sign * (score.value - each.score), scale.margin))
        for each in sorted(pool.members, key=lambda each: (-sign * each.score, each.name))
    ]
    wins = members[0].gain.low > 0
    reason = f"It {'beats' if wins else 'is not shown to beat'} {members[0].name}, the best reference."
    reasons = {"floor": f"It gains about {gain:g} over the floor, which is surely your best so far.", "pool": reason}
    stages = [
        _result(
            stage.name,
            stage.reason if stage.skipped else reasons.get(stage.name, "It passed."),
            passed=wins or stage.name != "pool",
            skipped=stage.skipped,
        )
        for stage in verdict.stages
        if stage.name in SEES_LABELS
    ]
    return _with(
        verdict,
        stages,
        ladder,
        score=score,
        pool=Pool(members=members, room=sign * (score.top - members[0].score)),
        outcome="accepted" if wins else "admissible",
        stopped_at=None if wins else "pool",
        code="accepted" if wins else "below_pool",
        reason=reason,
    )


def _score(gain: float, before: float, scale: Scale) -> Score:
    floor, objective = scale.floor, OBJECTIVES[scale.floor.objective]
    value = floor.value + objective.sign * gain
    ends = np.array([-1, 1]) * np.hypot([floor.value - floor.low, floor.high - floor.value], scale.margin) + value
    low, high = ends.clip(0, max(1, value)) if objective.is_chance else ends
    gap, height = objective.sign * (floor.top - floor.value), objective.sign * floor.top - scale.blind
    least = before + scale.step / 10  # its own interval lay above `before`, or it would not have climbed
    return floor.model_copy(
        update={
            "value": value,
            "low": float(low),
            "high": float(high),
            "gain": Interval(value=gain, low=max(gain - scale.margin, least), high=gain + scale.margin),
            "seeds": [],
            "closure": None if floor.closure is None else gain / gap,
            "ns": None if floor.ns is None else floor.ns + gain / height,
            "regret": None if objective.is_chance else floor.floor_regret - gain,  # else it would be a second number
        }
    )


def _around(value: float, margin: float) -> Interval:
    return Interval(value=value, low=value - margin, high=value + margin)


def _with(verdict: Verdict, told: list[StageResult], ladder: Ladder, **fields: object) -> Verdict:
    stages = [*(stage for stage in verdict.stages if stage.name not in SEES_LABELS), *told]
    return verdict.model_copy(update={"stages": stages, "ladder": ladder, **fields})


def _result(name: StageName, reason: str, passed: bool = True, skipped: bool = False) -> StageResult:
    return StageResult(name=name, passed=passed, skipped=skipped, reason=reason, seconds=0)
