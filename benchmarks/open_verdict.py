"""A LightGBM verdict on a 2,000 × 63 × 50 log, beside the same fits and predictions with no grader, on one core."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib.resources import files
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from threadpoolctl import threadpool_limits

from beds.bed import Bed
from beds.cache import Cache
from beds.logs.build import make_bed
from beds.logs.file_store import store_bed, stored_beds
from benchmarks.harness import Timing, seconds
from benchmarks.verdict import working_sandboxes
from graders.grader import Grader
from graders.intake.manifest import Manifest
from graders.intake.source import RankerSource
from graders.limits import LIMITS
from graders.settings import GraderSettings

EPISODES, CANDIDATES, FEATURES = 2000, 63, 50
RUN_LENGTHS = (1, 20)  # each step of a run is scored in another sandbox
STARTER = (files("service.cli") / "template" / "open_candidate.py").read_bytes()
SUBMISSION = RankerSource(Manifest(name="trees", kind="open"), {"candidate.py": STARTER})


def timings(yardstick: Path) -> Iterator[Timing]:
    with tempfile.TemporaryDirectory() as data:
        for steps in RUN_LENGTHS:
            bed = logged_bed(Path(data), steps)
            bare = seconds(bare_work(bed, Cache(Path(data) / "cache")))
            for sandbox in working_sandboxes():
                with Grader(GraderSettings(data=Path(data), sandbox=sandbox, trainers=1)) as grader:
                    grader.warm(bed)
                    grader.grade(SUBMISSION, bed, last_stage="budget")  # starts the parent of open sandboxes
                    taken = seconds(partial(grade, grader, bed))
                yield Timing(f"Open verdict, runs of {steps}, `{sandbox}`", taken, "Its fits and predictions", bare)


def logged_bed(data: Path, steps: int) -> Bed:
    rng, name = np.random.default_rng(0), f"runs-of-{steps}"
    features = rng.standard_normal((EPISODES, CANDIDATES, FEATURES), np.float32)
    cost = 5 + features[..., 0] + np.abs(features[..., 1]) + rng.standard_normal((EPISODES, CANDIDATES))
    log = {"features": features, "cost": cost, "base_scores": features[..., 0], "group": np.arange(EPISODES) // steps}
    store_bed(data, name, make_bed(name, log).content)
    return stored_beds(data)[name]


def bare_work(bed: Bed, cache: Cache) -> Callable[[], None]:
    """A verdict fits each seed once, and scores the test set in two orders."""
    exec(STARTER, starter := {})
    training, exam = bed.training_set(cache), bed.draw_exam(bed.terms.test_episodes, np.random.default_rng(0), cache)
    train = SimpleNamespace(
        features=training.features, values=training.expected, mask=np.ones(training.expected.shape, bool)
    )

    def work() -> None:
        with threadpool_limits(1):
            for seed in range(LIMITS.seeds):
                model = starter["fit"](train, {"seed": seed, "params": {"n_jobs": 1}})
                for _ in range(2):
                    starter["score"](model, exam.features, np.ones(exam.expected.shape, bool))

    return work


def grade(grader: Grader, bed: Bed) -> None:
    if (verdict := grader.grade(SUBMISSION, bed).verdict).score is None:
        raise SystemExit(f"The submission got no score: {verdict.reason}")
