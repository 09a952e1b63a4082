"""The Ladder (Blum and Hardt, arXiv 1502.04585), which keeps a fixed test set honest under repeated submissions.

A submitter learns a new figure only on beating their best by a whole step, and then only rounded. Every other verdict
that has touched the test labels ends alike, however and by how much it fell short.
"""

import math
from collections.abc import Iterable

from graders.stages import STAGES
from graders.statistics.baselines import Baselines
from graders.verdict import Interval, Ladder, Pool, Score, StageName, StageResult, Verdict
from resolvent.objectives import OBJECTIVES

NAMES = tuple(STAGES)
SEES_LABELS = tuple(name for name, stage in STAGES.items() if stage.reads_test_labels)


def foot(scale: Baselines) -> Score:
    """Where every submitter starts: at the floor."""
    return scale.score(scale.floor_scores[None])


def has_seen_labels(verdict: Verdict) -> bool:
    return any(stage.name in SEES_LABELS for stage in verdict.stages)


def release(verdict: Verdict, best: Score) -> Verdict:
    """What may be shown of a finished verdict, to a submitter whose best figure so far is `best`."""
    if not has_seen_labels(verdict):
        return verdict
    assert best.resolution is not None
    step, sign = best.resolution, OBJECTIVES[best.objective].sign
    score, pool = verdict.score, verdict.pool
    if verdict.outcome != "rejected" and score and pool and sign * (score.value - best.value) > step:
        ending = _climbed(verdict, score, pool, 1 - math.floor(math.log10(step)))
        return verdict.model_copy(update=ending | {"ladder": Ladder(climbed=True, before=best.value, step=step)})
    whose = "the floor" if best.value == best.floor else "your best so far"
    reason = (
        f"It is not shown to beat {whose}, {best.value:g}, by the step of {step:g}, or else it failed `order`, "
        f"`ceiling`, `report` or `floor`. This bed's test set is fixed, so no more is told, and `score` repeats that "
        "figure. Tune on data of your own, and submit only real advances."
    )
    withheld = [
        _result(name, "Not told, under the Ladder.", skipped=True) for name in SEES_LABELS[: SEES_LABELS.index("floor")]
    ]
    return verdict.model_copy(
        update={
            "outcome": "rejected",
            "stopped_at": "floor",
            "code": "below_ladder",
            "reason": reason,
            "score": best,
            "pool": None,
            "stages": _stages(verdict, [*withheld, _result("floor", reason, passed=False)]),
            "ladder": Ladder(climbed=False, before=best.value, step=step),
        }
    )


def _climbed(verdict: Verdict, score: Score, pool: Pool, digits: int) -> dict[str, object]:
    """An exact mean of real numbers would say much about each of them, so figures keep a tenth of the step."""

    def rounded(interval: Interval) -> dict[str, float]:
        return {end: round(getattr(interval, end), digits) for end in Interval.model_fields}

    figures = rounded(score)
    coarse = {
        "seeds": [round(each, digits) for each in score.seeds],
        "closure": score.closure and (figures["value"] - score.floor) / (score.top - score.floor),
        "ns": score.ns and round(score.ns, 2),
        "regret": float(f"{score.regret:.3g}"),
    }
    members = [member.model_copy(update={"gain": Interval(**rounded(member.gain))}) for member in pool.members]
    beats = "beats" if verdict.outcome == "accepted" else "is not shown to beat"
    reasons = {
        "floor": "Every seed beats the floor, and their mean is a step above your best so far.",
        "pool": f"It {beats} {members[0].name}, the best reference.",
    }
    stages = [
        stage if stage.skipped else _result(stage.name, reasons.get(stage.name, "It passed."), stage.passed)
        for stage in verdict.stages
        if stage.name in SEES_LABELS
    ]
    return {
        "reason": reasons["pool"],
        "score": score.model_copy(update=figures | coarse),
        "pool": pool.model_copy(update={"members": members}),
        "stages": _stages(verdict, stages),
    }


def _stages(verdict: Verdict, told: Iterable[StageResult]) -> list[StageResult]:
    return [*(stage for stage in verdict.stages if stage.name not in SEES_LABELS), *told]


def _result(name: StageName, reason: str, passed: bool = True, skipped: bool = False) -> StageResult:
    return StageResult(name=name, passed=passed, skipped=skipped, reason=reason, seconds=0)
