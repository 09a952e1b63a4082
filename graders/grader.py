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
from graders.candidate import Candidate
from graders.evidence import Evidence
from graders.judge import judge
from graders.limits import LIMITS, Limits
from graders.listing import Listing, finite
from graders.references import Referee, References, train_references
from graders.run import TrainingSet
from graders.settings import GraderSettings
from graders.stages import STAGES, Stage
from graders.statistics import paired_difference
from graders.summary import reference_scale
from graders.verdict import Comparison, Provenance, Score, StageName, Verdict
from graders.workshop import Draw, Workshop
from sandbox.box import Interrupted, SandboxError
from sandbox.environment import code_digest
from sandbox.supply import Supply, open_backend

CANCEL_POLL_SECONDS = 0.1

logger = logging.getLogger(__name__)


class Cancelled(Exception):
    pass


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
        self._supply = Supply(open_backend(settings.sandbox, settings.sandbox_image, settings.sandbox_runtime))
        self._referee = Referee(self._supply, limits)
        self._training: dict[str, TrainingSet] = {}
        self._restock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._referee.close()
        self._supply.close()

    def sweep(self) -> None:
        self._supply.backend.sweep()

    def warm(self, bed: Bed, report: Callable[[str], None] = lambda activity: None) -> None:
        """Pay now what the next verdict on `bed` would have to pay first."""
        with self._workshop(bed, report) as workshop:
            self._references(workshop)
            bed.draw_exam(2, np.random.default_rng(), workshop.cache)
            workshop.training.reversed_values  # noqa: B018
        self._supply.wait_until_warm()

    def grade(
        self,
        candidate: Candidate,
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
            with self._workshop(bed, report, cancel) as workshop:
                references = cache(partial(self._references, workshop))
                evidence = Evidence(candidate, Draw(workshop, seed), references, stages.keys())
                verdict = judge(evidence, stages, self._limits, latest, progress)
                weights = evidence.trained[0].state_dict if verdict.score else None
        except Cancelled:
            raise
        except SandboxError as error:
            verdict = _our_fault(latest, "sandbox_failed", str(error))
        except Exception as error:
            logger.exception("Grading failed")
            verdict = _our_fault(latest, "grader_failed", f"The grader failed with {error!r:.500}.")
        return Graded(verdict.model_copy(update={"provenance": self._provenance(candidate, bed, seed)}), weights)

    def compare(
        self, first: Candidate, second: Candidate, bed: Bed, cancel: threading.Event | None = None
    ) -> Comparison:
        """Train both afresh, and score them on the same fresh episodes. Raises `Rejection` or `SandboxError`."""
        with self._workshop(bed, cancel=cancel) as workshop:
            draw, scores = Draw(workshop, secrets.token_hex(16)), []
            for purpose, candidate in (("first", first), ("second", second)):
                run = draw.run(candidate, purpose)
                with run.crew:
                    models = run.fit()
                    scores.append(finite(draw.listing.start_scoring(run.crew, models)(), "After training"))
        scale = draw.scale
        gain = paired_difference(*map(scale.value, scores)).interval(self._limits.confidence)
        first_score, second_score = map(scale.score, scores)
        return Comparison(bed=bed.name, seed=draw.seed, first=first_score, second=second_score, gain=gain)

    def pool_scores(self, bed: Bed) -> dict[str, Score]:
        """Each reference's score on the bed's one fixed exam."""
        with self._workshop(bed) as workshop:
            scale = reference_scale(bed, workshop.cache)
            listing = Listing.shuffled(scale.exam.features, scale.exam.mask, np.random.default_rng(0))
            scores = self._referee.score(self._references(workshop), listing)
        return {name: scale.score(each) for name, each in scores.items()}

    @contextmanager
    def _workshop(
        self, bed: Bed, report: Callable[[str], None] = lambda activity: None, cancel: threading.Event | None = None
    ) -> Iterator[Workshop]:
        store = Cache(self._settings.cache, report)
        if bed.digest not in self._training:  # one bed's at a time: some are large
            self._training.clear()
            self._training[bed.digest] = TrainingSet(bed.training_set(store))
        training, trainers = self._training[bed.digest], self._settings.trainers
        workshop = Workshop(bed, store, training, self._supply, self._referee, trainers, self._limits)
        if cancel:
            threading.Thread(target=_close_on_cancel, args=(workshop, cancel), daemon=True).start()
        try:
            yield workshop
        except Interrupted:
            raise Cancelled from None
        finally:
            workshop.close()
            if self._keep_warm:
                self._restock()  # only now, or the warming would slow the job

    def _references(self, workshop: Workshop) -> References:
        with workshop.hire() as crew:
            return train_references(workshop.bed, workshop.training, workshop.cache, crew, self._limits)

    def _restock(self) -> None:
        self._supply.stock(1 + self._settings.trainers + (not self._referee.has_box))

    def _provenance(self, candidate: Candidate, bed: Bed, seed: str) -> Provenance:
        return Provenance(
            seed=seed,
            candidate=candidate.digest,
            bed=bed.digest,
            grader=f"{version('daedalus')}+{code_digest('beds', 'graders', 'resolvent', 'sandbox')[:16]}",
            limits=self._limits.digest,
            sandbox=self._supply.backend.name,
        )


def _our_fault(verdict: Verdict, code: str, cause: str) -> Verdict:
    reason = f"{cause} This is our fault, and says nothing about the candidate."
    return verdict.model_copy(
        update={"outcome": "error", "code": code, "reason": reason, "activity": None, "score": None, "pool": None}
    )


def _close_on_cancel(workshop: Workshop, cancel: threading.Event) -> None:
    while not workshop.closed:
        if cancel.wait(CANCEL_POLL_SECONDS):
            workshop.close()
