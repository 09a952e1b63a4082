"""Take the evidence through the stages, and write up what they find."""

import time
from collections.abc import Callable, Mapping
from dataclasses import asdict

import numpy as np

from graders.evidence import Evidence
from graders.limits import Limits
from graders.stages import Stage
from graders.verdict import Counts, CurvePoint, Finding, Pool, PoolMember, StageName, StageResult, Verdict
from resolvent.errors import Rejection

CURVE_POINTS = 40


def judge(
    evidence: Evidence,
    stages: Mapping[StageName, Stage],
    limits: Limits,
    verdict: Verdict,
    on_progress: Callable[[Verdict], None],
) -> Verdict:
    for name, stage in stages.items():
        on_progress(verdict.model_copy(update={"activity": name}))
        began, results = time.perf_counter(), verdict.stages
        try:
            finding = stage(evidence, limits)
            verdict = verdict.model_copy(update=_learned_at(name, finding, evidence, limits))
        except Rejection as rejection:
            # Training can show up a fault that belongs to an earlier stage, such as scores that overflow.
            name, finding = rejection.stage, Finding.failed(rejection.code, rejection.reason)
            done = [result.name for result in results]
            results = results[: done.index(name)] if name in done else results
            verdict = verdict.model_copy(update={"score": None, "pool": None})
        seconds = round(time.perf_counter() - began, 3)
        result = StageResult(
            name=name, passed=finding.ok, skipped=not finding.applies, reason=finding.reason, seconds=seconds
        )
        verdict = verdict.model_copy(update={"stages": [*results, result], "log": evidence.run.executor.log})
        if not finding.ok:
            outcome = "admissible" if name == "pool" else "rejected"
            ending = {"outcome": outcome, "stopped_at": name, "code": finding.code, "reason": finding.reason}
            return verdict.model_copy(update=ending)
    if "pool" not in stages:
        return verdict
    return verdict.model_copy(update={"outcome": "accepted", "code": "accepted", "reason": verdict.stages[-1].reason})


def _learned_at(name: StageName, finding: Finding, evidence: Evidence, limits: Limits) -> dict[str, object]:
    """The verdict's fields that are known once this stage is done."""
    if name == "seal" and finding.applies:
        return {"counts": Counts(**asdict(evidence.sealed.tally))}
    if name == "claims":
        return {"curve": _curve(evidence)}
    if name == "ceiling" and finding.ok:
        return {"score": evidence.scale.score(evidence.scores), "pool": _pool(evidence, limits)}
    return {}


def _curve(evidence: Evidence) -> list[CurvePoint]:
    losses = np.mean([each.losses for each in evidence.trained], 0)
    spans = np.array_split(np.arange(len(losses)), min(CURVE_POINTS, len(losses)))
    return [CurvePoint(step=int(span[-1]) + 1, loss=losses[span].mean()) for span in spans]


def _pool(evidence: Evidence, limits: Limits) -> Pool:
    scale, references = evidence.scale, evidence.references
    members = [
        PoolMember(name=name, score=scale.sign * references[name].mean(), gain=gain.interval(limits.confidence))
        for name, gain in evidence.pool_gains.items()
    ]
    return Pool(members=members, room=scale.ceiling.mean() - references[members[0].name].mean())
