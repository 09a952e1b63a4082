"""The way in: a `Grader` keeps sandboxes and beds warm, and grades one candidate at a time."""

import logging
import secrets
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from typing import Self

import numpy as np

from beds.bed import Bed
from beds.cache import Cache
from beds.intervals import paired_difference
from graders.evidence import Evidence
from graders.execution.context import Draw, GradingContext
from graders.execution.presentation import Presentation, finite
from graders.execution.references import References, ReferenceScorer, train_references
from graders.execution.sealed_trainer import TrainingSet
from graders.intake.source import RankerSource
from graders.judge import judge
from graders.limits import LIMITS, Limits
from graders.settings import GraderSettings
from graders.stages import STAGES, Stage
from graders.summary import reference_baselines
from graders.verdict import Comparison, Provenance, Score, StageName, Verdict
from resolvent.errors import Cancelled, HostBusy, SandboxError
from sandbox.environment import code_digest
from sandbox.pool import WarmPool, open_backend

CANCEL_POLL_SECONDS = 0.1

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Graded:
    verdict: Verdict
    weights: bytes | None = None  # safetensors for `load_state_dict`, from the first seed; there with the score


class Grader:
    """Raises `SandboxError` if no sandbox can work here. Make it after any fork, and close it after use.

    Without `keep_warm`, it starts no sandboxes for a next job.
    """

    def __init__(self, settings: GraderSettings, limits: Limits = LIMITS, keep_warm: bool = True) -> None:
        self._settings, self._limits, self._keep_warm = settings, limits, keep_warm
        self._pool = WarmPool(open_backend(settings.sandbox, settings.sandbox_image, settings.sandbox_runtime))
        self._reference_scorer = ReferenceScorer(self._pool, limits)
        self._training: dict[str, TrainingSet] = {}
        self._restock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._reference_scorer.close()
        self._pool.close()

    def sweep(self) -> None:
        self._pool.backend.sweep()

    def warm(self, bed: Bed, report: Callable[[str], None] = lambda activity: None) -> None:
        """Pay now what the next verdict on `bed` would have to pay first."""
        with self._context(bed, report) as context:
            self._references(context)
            bed.draw_exam(2, np.random.default_rng(), context.cache)
            context.training.reversed_values  # noqa: B018
        self._pool.wait_until_warm()

    def grade(
        self,
        candidate: RankerSource,
        bed: Bed,
        seed: str | None = None,
        on_progress: Callable[[Verdict], None] = lambda verdict: None,
        cancel: threading.Event | None = None,
        last_stage: StageName = "pool",
        stages: Mapping[StageName, Stage] = STAGES,
    ) -> Graded:
        """A verdict, whose outcome is None if it ends at an earlier `last_stage` with all passed.

        Our own faults give the outcome `error`. Raises `Cancelled` soon after `cancel` is set.
        """
        manifest, seed = candidate.manifest, secrets.token_hex(16) if seed is None else str(seed)
        latest = Verdict(name=manifest.name, bed=bed.name, learned=manifest.learned, description=manifest.description)
        wanted = list(STAGES)[: list(STAGES).index(last_stage) + 1]
        stages = {name: stages[name] for name in wanted if name in stages}

        def progress(verdict: Verdict) -> None:
            nonlocal latest
            on_progress(latest := verdict)

        def report(activity: str) -> None:
            on_progress(latest.model_copy(update={"activity": activity}))

        weights = None
        try:
            with self._context(bed, report, cancel) as context:
                references = cache(partial(self._references, context))
                evidence = Evidence(candidate, Draw(context, seed), references, stages.keys())
                verdict = judge(evidence, stages, self._limits, latest, progress)
                weights = evidence.trained[0].state_dict if verdict.score else None
        except Cancelled:
            raise
        except HostBusy as error:
            verdict = _our_fault(latest, "host_busy", str(error))
        except SandboxError as error:
            verdict = _our_fault(latest, "sandbox_failed", str(error))
        except Exception as error:
            logger.exception("Grading failed")
            verdict = _our_fault(latest, "grader_failed", f"The grader failed with {error!r:.500}.")
        return Graded(verdict.model_copy(update={"provenance": self._provenance(candidate, bed, seed)}), weights)

    def compare(
        self, first: RankerSource, second: RankerSource, bed: Bed, cancel: threading.Event | None = None
    ) -> Comparison:
        """Train both afresh, and score them on the same fresh episodes. Raises `Rejection` or `SandboxError`."""
        with self._context(bed, cancel=cancel) as context:
            draw, scores = Draw(context, secrets.token_hex(16)), []
            for purpose, candidate in (("first", first), ("second", second)):
                run = draw.run(candidate, purpose)
                with run.executor:
                    models = run.fit()
                    scores.append(finite(draw.listing.start_scoring(run.executor, models)(), "After training"))
        scale = draw.scale
        gain = paired_difference(*map(scale.value, scores)).interval(self._limits.confidence)
        first_score, second_score = map(scale.score, scores)
        return Comparison(bed=bed.name, seed=draw.seed, first=first_score, second=second_score, gain=gain)

    def pool_scores(self, bed: Bed) -> dict[str, Score]:
        """Each reference's score on the bed's one fixed exam."""
        with self._context(bed) as context:
            scale = reference_baselines(bed, context.cache)
            listing = Presentation.shuffled(scale.exam.features, scale.exam.mask, np.random.default_rng(0))
            scores = self._reference_scorer.score(self._references(context), listing)
        return {name: scale.score(each) for name, each in scores.items()}

    @contextmanager
    def _context(
        self, bed: Bed, report: Callable[[str], None] = lambda activity: None, cancel: threading.Event | None = None
    ) -> Iterator[GradingContext]:
        store = Cache(self._settings.cache, report)
        if bed.digest not in self._training:  # one bed's at a time: some are large
            self._training.clear()
            self._training[bed.digest] = TrainingSet(bed.training_set(store))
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

    def _references(self, context: GradingContext) -> References:
        with context.new_executor() as executor:
            return train_references(context.bed, context.training, context.cache, executor, self._limits)

    def _restock(self) -> None:
        self._pool.stock(1 + self._settings.trainers + (not self._reference_scorer.has_box))

    def _provenance(self, candidate: RankerSource, bed: Bed, seed: str) -> Provenance:
        return Provenance(
            seed=seed,
            candidate=candidate.digest,
            bed=bed.digest,
            grader=f"{version('daedalus')}+{code_digest('beds', 'graders', 'resolvent', 'sandbox')[:16]}",
            limits=self._limits.digest,
            sandbox=self._pool.backend.name,
        )


def _our_fault(verdict: Verdict, code: str, cause: str) -> Verdict:
    reason = f"{cause} This is our fault, and says nothing about the candidate."
    return verdict.model_copy(
        update={"outcome": "error", "code": code, "reason": reason, "activity": None, "score": None, "pool": None}
    )


def _close_on_cancel(context: GradingContext, cancel: threading.Event) -> None:
    while not context.closed:
        if cancel.wait(CANCEL_POLL_SECONDS):
            context.close()
