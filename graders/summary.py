"""A bed's reference figures, which need no sandbox."""

import numpy as np

from beds.bed import Bed
from beds.cache import Cache
from graders.limits import LIMITS
from graders.statistics.baselines import Baselines
from graders.verdict import BedFacts, BedSummary


def reference_baselines(bed: Bed, cache: Cache) -> Baselines:
    """One fixed exam, for showing beds and pools. No candidate is graded on it, unless the bed has no other."""
    return Baselines(bed, bed.draw_exam(bed.terms.test_episodes, np.random.default_rng(1), cache), LIMITS)


def facts_of(bed: Bed) -> BedFacts:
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
    def measure() -> bytes:
        scale = reference_baselines(bed, cache)
        summary = BedSummary(
            **dict(facts_of(bed)),
            **dict(scale.bounds),
            blind=scale.sign * scale.blind.mean(),
            has_gap=scale.gap(scale.floor) is not None,
        )
        return summary.model_dump_json().encode()

    key = (bed.cache_key, bed.exam_seed, LIMITS.digest, list(BedSummary.model_fields))
    return BedSummary.model_validate_json(cache.file(f"{bed.family} summary", key, measure).read_bytes())
