"""Write what the stages find into a verdict."""

import time
from collections.abc import Callable
from dataclasses import asdict

import numpy as np

from graders.limits import Limits
from graders.measurements import Measurements
from graders.stages import Stage
from graders.verdict import Counts, CurvePoint, Finding, Pool, PoolMember, StageResult, Verdict
from resolvent.errors import Rejection

CURVE_POINTS = 40


class Judge:
    """Holds the verdict so far, and shows it to `on_progress` as each stage begins."""

    def __init__(self, verdict: Verdict, limits: Limits, on_progress: Callable[[Verdict], None]) -> None:
        self.verdict, self._limits, self._on_progress = verdict, limits, on_progress
        self._began = time.perf_counter()

    def announce(self, stage: Stage) -> None:
        self._began = time.perf_counter()
        self.report(stage.name)

    def report(self, activity: str) -> None:
        self._on_progress(self.verdict.model_copy(update={"activity": activity}))

    def record(self, stage: Stage, finding: Finding, measured: Measurements) -> None:
        """Add a stage's finding, with the figures that may be shown once that stage is done."""
        if stage.name == "seal" and finding.ok and measured.build.tally:
            self._update(counts=Counts(**asdict(measured.build.tally)))
        elif stage.name == "claims" and len(measured.fitted.losses):
            self._update(curve=_curve(measured.fitted.losses), training=measured.fitted.training)
        elif stage.name == "ceiling" and finding.ok:
            self._update(score=measured.score(), pool=_pool(measured, self._limits))
            self._update(paired_episodes=measured.paired_episodes)
        self._add(stage.name, finding, measured)
        if stage.name == "pool" and finding.ok:
            self._update(outcome="accepted", code="accepted", reason=finding.reason)

    def reject(self, rejection: Rejection, measured: Measurements) -> None:
        """Training can show up a fault of an earlier stage, such as scores that overflow. The verdict stops there."""
        done = [result.name for result in self.verdict.stages]
        kept = done.index(rejection.stage) if rejection.stage in done else len(done)
        self._update(score=None, pool=None, paired_episodes=[], stages=self.verdict.stages[:kept])
        self._add(rejection.stage, Finding.failed(rejection.code, rejection.reason, rejection.data_free), measured)
        self._update(log=rejection.log or self.verdict.log)

    def fail(self, code: str, cause: str) -> None:
        """End with the outcome `error`."""
        reason = f"{cause} This is our fault, and says nothing about the submission."
        self._update(outcome="error", code=code, reason=reason, score=None, pool=None, paired_episodes=[])

    def _add(self, name: str, finding: Finding, measured: Measurements) -> None:
        result = StageResult(
            name=name,
            passed=finding.ok,
            skipped=not finding.applies,
            reason=finding.reason,
            data_free=finding.data_free,
            seconds=round(time.perf_counter() - self._began, 3),
        )
        self._update(stages=[*self.verdict.stages, result])
        if hasattr(measured, "build"):
            self._update(log=(hasattr(measured, "fitted") and measured.fitted.log) or measured.build.log)
        if not finding.ok:
            outcome = "admissible" if name == "pool" else "rejected"
            self._update(outcome=outcome, stopped_at=name, code=finding.code, reason=finding.reason)

    def _update(self, **fields: object) -> None:
        self.verdict = self.verdict.model_copy(update=fields)


def _curve(losses: np.ndarray) -> list[CurvePoint]:
    spans = np.array_split(np.arange(len(losses)), min(CURVE_POINTS, len(losses)))
    return [CurvePoint(step=int(span[-1]) + 1, loss=losses[span].mean()) for span in spans]


def _pool(measured: Measurements, limits: Limits) -> Pool:
    baselines, references = measured.value_baselines, measured.references
    members = [
        PoolMember(name=name, score=baselines.sign * references[name].mean(), gain=gain.interval(limits.confidence))
        for name, gain in measured.pool_gains().items()
    ]
    return Pool(members=members, room=baselines.ceiling.mean() - references[members[0].name].mean())
