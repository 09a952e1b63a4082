"""One verdict, from top to bottom: build, fit, evaluate, and let the stages decide.

submission ─► trainer ─► fitted rankers ─► the bed's evaluation ─► measurements ─► stages ─► verdict
"""

from collections.abc import Iterator
from pkgutil import resolve_name

from graders.execution.claims import probe_claims
from graders.execution.context import Draw
from graders.execution.evaluation import OfflineEvaluation
from graders.execution.kinds import EVALUATIONS, TRAINERS
from graders.execution.rehearsal import Rehearsal
from graders.judge import Judge
from graders.measurements import Measurements
from graders.stages import PHASES, Phase
from resolvent.errors import Rejection


def grade(measured: Measurements, draw: Draw, judge: Judge) -> None:
    """Run each stage once its measurements are in. After a stage fails, no new work is started."""
    phases = measure(measured, draw)
    reached = next(phases)
    for stage in measured.stages.values():
        judge.announce(stage)
        try:
            while PHASES.index(reached) < PHASES.index(stage.after):
                reached = next(phases)
            judge.record(stage, stage.decide(measured, draw.context.limits), measured)
        except Rejection as rejection:
            judge.reject(rejection, measured)
        if judge.verdict.outcome:
            return


def measure(measured: Measurements, draw: Draw) -> Iterator[Phase]:
    """Fill in `measured`, and yield the name of each phase as it ends. Raises `Rejection` and `SandboxError`."""
    submission, context = measured.submission, draw.context
    yield "submitted"

    # Build the rankers, one for each training seed. The submission's Python sees no episode.
    trainer = TRAINERS[submission.manifest.kind](submission, draw, context.new_executor())
    measured.build = trainer.build(measured.stages)
    yield "built"
    if measured.build.refusal:
        raise measured.build.refusal

    # Fit them. `blank` and `learning` are measured on training episodes, so they need no test feature.
    references = context.references()  # first, so that training them never competes with the submission
    rehearsal = Rehearsal.draw(draw)
    must_learn = submission.manifest.learned and (measured.runs("blank") or measured.runs("learning"))
    wait_for_untrained = rehearsal.start_scoring(trainer.untrained()) if must_learn else None
    wait_for_fit = trainer.start_fit()
    evaluation_kind: type[OfflineEvaluation] = resolve_name(EVALUATIONS[measured.bed.evaluation])
    evaluation = evaluation_kind(draw)  # the host draws the test episodes meanwhile
    measured.baselines, measured.open_gap = evaluation.baselines, evaluation.open_gap()
    measured.closed_loop = evaluation.closed_loop
    if wait_for_untrained and measured.open_gap:
        measured.untrained_gain = rehearsal.gain(wait_for_untrained(), evaluation.baselines, "Untrained")
    yield "started"

    fitted = measured.fitted = wait_for_fit()
    wait_for_reversed = None
    if must_learn and measured.open_gap:
        wait_for_reversed = rehearsal.start_reversed_run(trainer, fitted, evaluation.baselines)
    reference_values = trainer.executor.submit(lambda: evaluation.reference_values(references))
    # The weights are fixed, and the last training run is ahead in the queue: no sandbox trains after it has seen a
    # test feature. So the test episodes can be scored on the core that the reversed run leaves free.
    wait_for_scores = evaluation.start_scoring(fitted)
    if wait_for_reversed:
        measured.reversed_gain = wait_for_reversed()
    yield "fitted"

    measured.scores, measured.scores_in_planner_order = wait_for_scores()
    if measured.runs("claims"):
        measured.claim_failure = probe_claims(measured, evaluation.presentation, draw)
    yield "probed"

    # From here on the host compares the scores with the test labels, which no sandbox is ever sent.
    measured.values = evaluation.values(fitted, measured.scores)
    measured.references = reference_values.result()
    measured.paired_episodes = evaluation.paired_episodes()
    yield "scored"

    measured.contests = evaluation.contest_best_reference(measured, trainer, references)
    yield "contested"
