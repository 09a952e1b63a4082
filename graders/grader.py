"""The entry point of grading: a `Grader` owns the sandboxes, and runs `graders.pipeline` for each submission."""

import logging
import secrets
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from itertools import combinations
from typing import Self

import numpy as np

from beds.bed import Bed, Exam
from beds.cache import Cache
from beds.closed_loop import ClosedLoopBed
from graders import pipeline
from graders.closed_loop_beds.labelled import labelled
from graders.execution.context import Draw, GradingContext
from graders.execution.presentation import Presentation
from graders.execution.references import ReferenceScorer
from graders.execution.trainer import Build
from graders.execution.training_set import TrainingSet
from graders.intake.source import RankerSource
from graders.judge import Judge
from graders.limits import LIMITS, Limits
from graders.measurements import Measurements
from graders.privacy import withhold
from graders.settings import GraderSettings
from graders.stages import STAGES
from graders.statistics import ladder
from graders.summary import reference_baselines
from graders.verdict import Comparison, PairedGain, Provenance, Ranking, Score, StageName, Verdict
from resolvent.errors import Cancelled, HostBusy, Rejection, SandboxError, UsageError
from sandbox.environment import grader_digest
from sandbox.meter import shortage_as_host_busy
from sandbox.pool import WarmPool, open_backend

CANCEL_POLL_SECONDS = 0.1
COMPARABLE = ("intake", "isolation", "seal", "budget", "claims")  # without these, a higher score would show nothing

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Graded:
    verdict: Verdict
    weights: bytes | None = None  # the first seed's, as safetensors for `load_state_dict`; there if the score is
    build: Build | None = None  # the `spec` and the seeds that the module was built with
    entry: ladder.Entry | None = None  # there if it has seen a fixed test set: a server must apply the Ladder


class Grader:
    """Grades one submission at a time, and keeps sandboxes and the last bed's training set ready for the next.

    Make it after any fork, and close it after use. With `keep_warm` false it starts no sandboxes for a next job.
    Raises `SandboxError` if no sandbox can work on this machine.
    """

    def __init__(self, settings: GraderSettings, limits: Limits = LIMITS, keep_warm: bool = True) -> None:
        self._settings, self._limits, self._keep_warm = settings, limits, keep_warm
        backend = open_backend(settings.sandbox, settings.sandbox_image, settings.sandbox_runtime)
        self._pool = WarmPool(backend, settings.packages)
        self._reference_scorer = ReferenceScorer(self._pool, limits)
        self._training: dict[str, TrainingSet] = {}
        self._drawn_ahead: dict[str, tuple[str, Exam]] = {}  # by the bed's digest: a fresh seed, and its test episodes
        self._restock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._reference_scorer.close()
        self._pool.close()

    def sweep(self) -> None:
        """Remove the sandboxes that a dead worker left behind."""
        self._pool.backend.sweep()

    def warm(self, bed: Bed, report: Callable[[str], None] = lambda activity: None) -> None:
        """Prepare `bed`, its references and some sandboxes now, so that the next verdict does not wait for them."""
        with self._context(bed, report) as context:
            context.references()
            context.bed.draw_exam(2, np.random.default_rng(), context.cache)
        self.draw_ahead(bed)
        self._pool.wait_until_warm()

    def draw_ahead(self, bed: Bed) -> None:
        """Draw the seed and the test episodes of the next verdict on `bed`, if it simulates them. Call it when idle."""
        if bed.fixed_exam or isinstance(bed, ClosedLoopBed) or bed.digest in self._drawn_ahead:
            return
        with self._context(bed) as context:
            seed = _or_fresh(None)
            self._drawn_ahead = {bed.digest: (seed, Draw(context, seed).draw_exam())}

    def grade(
        self,
        submission: RankerSource,
        bed: Bed,
        seed: str | None = None,
        on_progress: Callable[[Verdict], None] = lambda verdict: None,
        cancel: threading.Event | None = None,
        last_stage: StageName = "pool",
        stages: Collection[StageName] = STAGES,
    ) -> Graded:
        """Grade a submission on a bed, and return its verdict and trained weights.

        `seed` fixes the test episodes and the training seeds; by default they are fresh. `on_progress` is given the
        verdict so far as each stage begins. Only `stages` run, up to `last_stage`; if that is before `pool` and all
        pass, the outcome is None. Our own faults give the outcome `error`. Raises `Cancelled` soon after `cancel` is
        set.
        """
        wanted = list(STAGES)[: list(STAGES).index(last_stage) + 1]
        chosen = [name for name in wanted if name in stages]
        seed, exam = self._drawn_ahead.pop(bed.digest, (None, None)) if seed is None else (seed, None)
        verdict, measured = self._measure(submission, bed, _or_fresh(seed), chosen, on_progress, cancel, exam)
        entry = None
        if bed.fixed_exam and ladder.has_seen_labels(verdict):
            entry = ladder.Entry(ladder.Scale.of(measured.baselines), measured.baselines.gain(measured.scores))
        if not verdict.score:
            return Graded(verdict, entry=entry)
        return Graded(verdict, measured.fitted.weights, measured.build, entry)

    def compare(
        self, first: RankerSource, second: RankerSource, bed: Bed, cancel: threading.Event | None = None
    ) -> Comparison:
        """Train two submissions afresh, and score them on the same fresh episodes.

        Raises `Rejection` if either fails a stage that makes scores comparable, and `SandboxError` or `Cancelled`.
        """
        seed, both = _or_fresh(None), []
        stages = (*COMPARABLE, "ceiling") if isinstance(bed, ClosedLoopBed) else COMPARABLE  # it follows the playing
        for submission in (first, second):
            verdict, measured = self._measure(submission, bed, seed, stages, lambda verdict: None, cancel)
            if verdict.kind == "open" and (bed.private or bed.hindsight):  # it could have chosen its own code
                verdict = withhold(verdict)
            code, reason = verdict.code or "", f"{verdict.name}: {verdict.reason}"
            if verdict.outcome == "error":
                raise (HostBusy if code == "host_busy" else SandboxError)(reason)
            if verdict.stopped_at:
                raise Rejection(verdict.stopped_at, code, reason, verdict.stages[-1].data_free)
            both.append(measured)
        gain = both[0].gain_over(both[1]).interval(self._limits.confidence)
        first_score, second_score = (each.score() for each in both)
        return Comparison(bed=bed.name, seed=seed, first=first_score, second=second_score, gain=gain)

    def compare_all(
        self,
        submissions: Sequence[RankerSource],
        bed: Bed,
        seed: str | None = None,
        on_progress: Callable[[Verdict], None] = lambda verdict: None,
    ) -> Ranking:
        """Grade each submission with the same seed, and so on the same episodes. Raises `UsageError` for under two."""
        if len(submissions) < 2:
            raise UsageError(f"A comparison needs at least two submissions, and there is {len(submissions)}.")
        seed, scored, stopped = _or_fresh(seed), [], []
        names = [submission.manifest.name for submission in submissions]
        for place, (name, submission) in enumerate(zip(names, submissions, strict=True), 1):
            verdict, measured = self._measure(submission, bed, seed, STAGES, on_progress, None)
            verdict = verdict.model_copy(update={"name": f"{name} #{place}" if names.count(name) > 1 else name})
            if verdict.score:
                scored.append((verdict, measured))
            else:
                stopped.append(verdict)
        scored.sort(key=lambda each: -each[1].values.mean())
        gains = []
        for (one, ours), (other, theirs) in combinations(scored, 2):
            gain = ours.gain_over(theirs).interval(self._limits.confidence)
            gains.append(PairedGain(first=one.name, second=other.name, gain=gain))
        return Ranking(bed=bed.name, seed=seed, verdicts=[verdict for verdict, _ in scored] + stopped, gains=gains)

    def pool_scores(self, bed: Bed) -> dict[str, Score]:
        """Return each reference's score, on the one fixed test set that the bed's listed figures come from."""
        with self._context(bed) as context:
            baselines = reference_baselines(context.bed, context.cache)
            exam = baselines.exam
            presentation = Presentation.shuffled(exam.features, exam.mask, np.random.default_rng(0))
            scores = self._reference_scorer.score(context.references(), presentation)
            offline = {name: baselines.score(each) for name, each in scores.items()}
            if not isinstance(bed, ClosedLoopBed):
                return offline
            from graders.closed_loop_beds.evaluation import pool_scores  # here, since it imports torch

            return pool_scores(Draw(context, "pool"), offline)

    def _measure(
        self,
        submission: RankerSource,
        bed: Bed,
        seed: str,
        stages: Collection[StageName],
        on_progress: Callable[[Verdict], None],
        cancel: threading.Event | None,
        exam_drawn_ahead: Exam | None = None,
    ) -> tuple[Verdict, Measurements]:
        manifest = submission.manifest
        blank = Verdict(bed=bed.name, **manifest.shown())
        judge = Judge(blank, self._limits, on_progress)
        measured = Measurements(submission, labelled(bed), {name: STAGES[name] for name in stages})
        try:
            with shortage_as_host_busy(), self._context(bed, judge.report, cancel) as context:
                pipeline.grade(measured, Draw(context, seed, exam_drawn_ahead), judge)
        except Cancelled:
            raise
        except HostBusy as error:
            judge.fail("host_busy", str(error))
        except SandboxError as error:
            judge.fail("sandbox_failed", str(error))
        except Exception as error:
            logger.exception("Grading failed")
            judge.fail("grader_failed", f"The grader failed with {error!r:.500}.")
        return judge.verdict.model_copy(update={"provenance": self._provenance(submission, bed, seed)}), measured

    @contextmanager
    def _context(
        self, bed: Bed, report: Callable[[str], None] = lambda activity: None, cancel: threading.Event | None = None
    ) -> Iterator[GradingContext]:
        bed, store = labelled(bed), Cache(self._settings.cache, report)
        if bed.digest not in self._training:  # one bed's at a time: some are large
            self._training.clear()
            self._training[bed.digest] = TrainingSet.of(bed.training_set(store))
        training, trainers = self._training[bed.digest], self._settings.trainers
        context = GradingContext(bed, store, training, self._pool, self._reference_scorer, trainers, self._limits)
        if cancel:
            threading.Thread(target=_close_on_cancel, args=(context, cancel), daemon=True).start()
        try:
            yield context
        finally:
            context.close()
            if self._keep_warm:
                self._restock()  # only now, or the warming would slow the job

    def _restock(self) -> None:
        # Under Docker each one imports torch. In a single job, the references reuse the container of the tracing.
        for_references = self._keep_warm and not self._reference_scorer.has_box
        self._pool.stock(1 + self._settings.trainers + for_references)

    def _provenance(self, submission: RankerSource, bed: Bed, seed: str) -> Provenance:
        return Provenance(
            seed=seed,
            candidate=submission.digest,
            bed=bed.digest,
            grader=f"{version('daedalus')}+{grader_digest()[:16]}",
            limits=self._limits.digest,
            sandbox=self._pool.backend.name,
        )


def _or_fresh(seed: str | None) -> str:
    return secrets.token_hex(16) if seed is None else str(seed)


def _close_on_cancel(context: GradingContext, cancel: threading.Event) -> None:
    while not context.closed:
        if cancel.wait(CANCEL_POLL_SECONDS):
            context.close()
