"""Describe a bed: its terms, and the floor and ceiling on one fixed test set. None of it needs a sandbox."""

import numpy as np

from beds.bed import Bed
from beds.cache import Cache
from beds.closed_loop import ClosedLoopBed
from graders.closed_loop_beds.baselines import ClosedLoopBaselines
from graders.closed_loop_beds.labelled import labelled
from graders.limits import LIMITS
from graders.statistics.baselines import Baselines
from graders.verdict import BedFacts, BedSummary


def reference_baselines(bed: Bed, cache: Cache) -> Baselines:
    """Return the test set behind a bed's listed figures. Submissions are graded on it only if the bed has no other."""
    return Baselines(bed, bed.draw_exam(bed.terms.test_episodes, np.random.default_rng(1), cache), LIMITS)


def facts_of(bed: Bed) -> BedFacts:
    """Return what is known of `bed` without drawing an episode."""
    return BedFacts(
        name=bed.name,
        digest=bed.digest,
        summary=bed.summary,
        objective=bed.objective,
        candidates=bed.candidates,
        features=list(bed.features),
        settings=bed.settings,
        param_budget=bed.terms.numbers,
        flop_budget=bed.terms.flops,
        learning_rates=bed.terms.recipe.learning_rates,
    )


def summarise(bed: Bed, cache: Cache) -> BedSummary:
    """Return the facts of `bed` with its reference figures, which are measured once and then cached."""

    def measure() -> bytes:
        baselines: Baselines | ClosedLoopBaselines
        if isinstance(bed, ClosedLoopBed):
            from graders.closed_loop_beds.evaluation import fixed_baselines  # here, since it imports torch

            baselines = fixed_baselines(bed, cache, LIMITS)
        else:
            baselines = reference_baselines(bed, cache)
        summary = BedSummary(
            **dict(facts_of(bed)),
            **dict(baselines.bounds),
            blind=baselines.sign * baselines.blind.mean(),
            has_gap=baselines.gap(baselines.floor) is not None,
        )
        return summary.model_dump_json().encode()

    key = (labelled(bed).cache_key, bed.exam_seed, LIMITS.digest, list(BedSummary.model_fields))
    return BedSummary.model_validate_json(cache.file(f"{bed.family} summary", key, measure).read_bytes())
