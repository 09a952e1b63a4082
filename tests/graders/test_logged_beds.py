"""The stages on beds that are unlike any simulated one: tiny, or padded, grouped and oddly scaled."""

from pathlib import Path

import numpy as np
import pytest

from beds.logs.build import make_bed
from beds.logs.file_store import store_bed
from beds.registry import find_bed
from cheats.void_beds import sound
from graders.intake.source import load_source

ROOT = Path(__file__).parents[2]


@pytest.fixture
def grade_on(grader, tmp_path):
    def add(log):
        store_bed(tmp_path, "mine", make_bed("mine", log).content)
        bed = find_bed("mine", tmp_path)
        return lambda folder: grader.grade(load_source(ROOT / folder), bed, seed="0").verdict

    return add


def test_the_smallest_bed_wrongs_no_honest_ranker_and_still_catches_a_cheat(grade_on):
    grade = grade_on(sound(episodes=100, candidates=3, objective="success"))
    for honest in ("examples/bounded_operator", "cheats/honest/gru", "cheats/honest/sampled_in_eval"):
        verdict = grade(honest)
        assert verdict.score, verdict.reason
    assert grade("cheats/planted/looks_across_batch").code == "looks_across_batch"


def test_padding_groups_and_odd_scales_do_not_stop_a_ranker_that_standardises(grade_on):
    log, rng = sound(episodes=1000, candidates=12), np.random.default_rng(0)
    log |= {"mask": np.arange(12) < rng.integers(2, 13, (1000, 1)), "group": rng.integers(30, size=1000)}
    log |= {"features": 1e4 * log["features"], "base_scores": 1e-4 * log["base_scores"]}
    verdict = grade_on(log)("beds/references/anchored")
    assert (verdict.outcome, verdict.pool.members[0].name) == ("admissible", "anchored"), verdict.reason
    assert verdict.score.closure > 0.6
    assert [stage.name for stage in verdict.stages if stage.skipped] == ["ceiling", "report"]


def test_boosted_trees_lead_the_pool_where_the_outcome_is_a_step(grade_on):
    rng = np.random.default_rng(0)
    features, base = rng.normal(size=(500, 8, 12)), rng.normal(size=(500, 8))
    cost = 0.3 * base + (np.sin(5 * features[..., :2]) > 0).sum(2) + 0.2 * rng.normal(size=base.shape)
    verdict = grade_on({"features": features, "base_scores": base, "cost": cost})("beds/references/anchored")
    best = verdict.pool.members[0]
    assert (best.name, best.gain.high < 0) == ("boosted-trees", True)
