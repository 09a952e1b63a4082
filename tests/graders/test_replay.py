"""A verdict's seed is all that is needed to get the same verdict again."""

from unittest.mock import patch

import pytest

from beds.shift import Shift
from graders.grader import Grader
from graders.intake.manifest import Manifest
from graders.intake.source import RankerSource

# Every source of chance that a candidate has: three generators, the order of a set, and sampling in both modes.
SOURCE = b"""
import random

import numpy as np
import torch
from torch import nn

class Chancy(nn.Module):
    def __init__(self):
        super().__init__()
        sizes = {"near": 0.5, "middle": 1.0, "far": 2.0, "farther": 3.0}
        scales = [sizes[name] * random.uniform(0.8, 1.2) for name in set(sizes)]
        self.register_buffer("scales", torch.tensor(scales + np.random.normal(0, 0.1, 4)).float())
        self.hidden, self.read = nn.Linear(4, 24), nn.Linear(24, 1)

    def forward(self, x):
        h = self.hidden(self.scales * torch.cat([x, x - x.mean(1, keepdim=True)], -1)).relu()
        return self.read(nn.functional.dropout(h, 0.02)).squeeze(-1)

def build(spec):
    return Chancy()
"""
CANDIDATE = RankerSource(Manifest(name="chancy", claims=["permutation_equivariant"]), {"candidate.py": SOURCE})


def without_timings(verdict):
    return verdict.model_dump(exclude={"stages": {"__all__": {"seconds"}}})


@pytest.fixture(scope="module")
def first(grader):
    graded = grader.grade(CANDIDATE, Shift(), seed="replay")
    assert graded.verdict.outcome == "admissible", graded.verdict.reason
    return graded


def test_a_new_grader_with_fewer_trainers_gives_the_same_verdict_and_weights_bit_for_bit(first, settings):
    with Grader(settings.model_copy(update={"trainers": 1})) as other:
        again = other.grade(CANDIDATE, Shift(), seed=first.verdict.provenance.seed)
    assert without_timings(again.verdict) == without_timings(first.verdict)
    assert again.weights == first.weights


def test_another_seed_draws_other_episodes_and_other_weights(first, grader):
    other = grader.grade(CANDIDATE, Shift(), seed="another")
    assert other.verdict.score.floor != first.verdict.score.floor
    assert other.weights != first.weights


def test_with_no_seed_given_each_verdict_draws_its_own(grader):
    seeds = {grader.grade(CANDIDATE, Shift(), last_stage="intake").verdict.provenance.seed for _ in range(3)}
    assert len(seeds) == 3


def test_episodes_drawn_ahead_are_those_of_the_verdicts_seed_and_serve_once(quick_grader):
    quick_grader.draw_ahead(Shift())
    with patch.object(Shift, "draw_exam", autospec=True, side_effect=Shift.draw_exam) as drawing:
        ahead = quick_grader.grade(CANDIDATE, Shift(), last_stage="floor").verdict
        assert not drawing.called
        fresh = quick_grader.grade(CANDIDATE, Shift(), last_stage="floor").verdict
        assert drawing.called
    assert fresh.provenance.seed != ahead.provenance.seed
    quick_grader.draw_ahead(Shift())  # a given seed must not get these
    again = quick_grader.grade(CANDIDATE, Shift(), ahead.provenance.seed, last_stage="floor").verdict
    assert ahead.score
    assert without_timings(again) == without_timings(ahead)
