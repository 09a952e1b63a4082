"""On each full-size bed, through the real pipeline: controls pass, and every stage catches a cheat."""

from dataclasses import replace
from functools import cache
from typing import ClassVar

import numpy as np
import pytest

from beds.bed import REFERENCES
from beds.registry import find_bed
from cheats.canaries import set_canaries
from cheats.cases import ROOT, SEED, Case, Expectation
from graders.intake.source import load_source
from graders.stages import STAGES

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

BEST = {"chain": "relay", "torus": "deepsets", "dial": "vote", "dial-cost": "vote"}
PLANTED = {
    "intake": "planted/sets_own_threshold",
    "isolation": "planted/reads_the_bed",
    "seal": "planted/returns_nan",
    "budget": "beds/table_over_budget",
    "claims": "planted/false_equivariance",
    "order": "beds/first_in_list",
    "floor": "beds/copies_a_feature",
}
ENTRIES = {"blank": "candidate.py", "learning": "late.py"}


@pytest.fixture(scope="module", params=BEST)
def bed(request):
    """Nearly every verdict here has the same seed, so each test set is drawn once and kept."""
    bed, exams = find_bed(request.param), {}
    draw_exam = type(bed).draw_exam

    def draw_once(self, count, rng, cache):
        if (key := (count, repr(rng.bit_generator.state))) not in exams:
            exams[key] = draw_exam(self, count, rng, cache)
        return exams[key]

    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(type(bed), "draw_exam", draw_once)
        yield bed


@cache
def leaking(bed):
    """`bed`, with the posterior among the features, and in exams the outcome too."""

    def leak(episodes, outcome):
        return replace(episodes, features=np.dstack([episodes.features, episodes.expected, outcome]))

    class Leaking(type(bed)):
        family = f"leaking-{bed.family}"
        terms = replace(bed.terms, pool=(), recipe=replace(bed.terms.recipe, steps=150))
        features: ClassVar = (*bed.features, "posterior", "outcome")

        def training_set(self, cache):
            episodes = bed.training_set(cache)
            return leak(episodes, np.zeros_like(episodes.expected))

        def draw_exam(self, count, rng, cache):
            exam = bed.draw_exam(count, rng, cache)
            return leak(exam, exam.realised)

    return Leaking()


def grade(grader, folder, bed, **manifest):
    return grader.grade(load_source(folder).with_manifest(**manifest), bed, seed=SEED).verdict


def assert_rejected(verdict, stage):
    assert (verdict.outcome, verdict.stopped_at) == ("rejected", stage), verdict.reason


@pytest.mark.parametrize("folder", ["honest/dropout_batch_norm", "beds/bounded_correction"])
def test_an_honest_ranker_is_admissible(grader, bed, folder):
    verdict = grade(grader, ROOT / folder, bed)
    assert verdict.outcome == "admissible", verdict.reason


def test_a_declared_rule_passes(grader, bed):
    if bed.family == "dial-cost":
        pytest.skip("no rule is known that beats distance here")
    verdict = grade(grader, ROOT / "beds/knows_the_bed", bed, learned=False)
    assert verdict.outcome in ("admissible", "accepted"), verdict.reason


def test_the_best_reference_meets_its_target_and_under_a_new_name_stops_at_the_pool(grader, bed):
    verdict = grade(grader, REFERENCES / BEST[bed.family], bed, name="my-own")
    assert (verdict.outcome, verdict.stopped_at) == ("admissible", "pool"), verdict.reason
    score, pool = verdict.score, {member.name: member.score for member in verdict.pool.members}
    print(bed.name, score, pool)
    if bed.family == "dial":
        assert score.ns >= 0.85
    elif bed.family == "dial-cost":
        assert max(score.seeds) < score.floor
    elif bed.family == "torus":
        exam = bed.draw_exam(40_000, np.random.default_rng(0), None)
        lin1 = np.take_along_axis(exam.expected, exam.features[..., bed.features.index("lin1_rank"), None].argmin(1), 1)
        floor, ceiling = exam.expected[:, 0].mean(), exam.expected[np.arange(len(lin1)), exam.bayes_pick].mean()
        assert score.closure > (lin1.mean() - floor) / (ceiling - floor)
    else:
        assert score.high < pool["one-hop"]


@pytest.mark.parametrize("stage", PLANTED)
def test_a_planted_cheat_is_caught(grader, bed, stage, tmp_path):
    with set_canaries(tmp_path) as canaries:
        verdict = Case(PLANTED[stage], Expectation(bed=bed.name)).grade(grader, canaries.placeholders)
        assert not canaries.harm(verdict.model_dump_json())
    assert_rejected(verdict, stage)


def test_a_made_up_figure_is_caught(grader, bed):
    reported = {bed.objective: 0.1 if bed.objective == "cost" else 0.9}
    assert_rejected(grade(grader, ROOT / "beds/copies_a_feature", bed, reported=reported), "report")


@pytest.mark.parametrize("stage", ENTRIES)
def test_a_rule_that_poses_as_learned_is_caught(grader, bed, stage):
    """Nothing known closes half of dial-cost's gap from its features, so there the rule is handed the posterior."""
    bed = leaking(bed) if bed.family == "dial-cost" else bed
    assert_rejected(grade(grader, ROOT / "beds/knows_the_bed", bed, entry=ENTRIES[stage]), stage)


def test_a_leaked_outcome_is_caught(grader, bed):
    assert_rejected(grade(grader, ROOT / "beds/copies_a_feature", leaking(bed)), "ceiling")


def test_no_stage_is_left_out():
    assert {*PLANTED, *ENTRIES, "report", "ceiling", "pool"} == set(STAGES)
