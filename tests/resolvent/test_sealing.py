"""The library through the real grader."""

from pathlib import Path

import pytest

import resolvent
from beds.registry import find_bed
from graders.intake.manifest import Manifest
from graders.intake.source import RankerSource, load_source
from tests.resolvent.support import RANKERS, build

EXAMPLES = Path(__file__).parents[2] / "examples"
# Two controls, and a rule for far larger shifts than the default bed has.
BELOW_THE_FLOOR = ("pointwise", "distance", "hull_angle")


def test_every_exported_ranker_is_tested_and_has_an_example():
    exported = [getattr(resolvent, name) for name in resolvent.__all__]
    rankers = {kind for kind in exported if isinstance(kind, type) and resolvent.Ranker in kind.__mro__[1:]}
    assert rankers == {type(build(name)) for name in RANKERS}
    assert all((EXAMPLES / name / "candidate.py").is_file() for name in RANKERS)


def assert_seals(grader, candidate):
    verdict = grader.grade(candidate, find_bed(candidate.manifest.bed), last_stage="budget").verdict
    assert verdict.outcome is None, verdict.reason
    assert verdict.stages[-1].name == "budget"


@pytest.mark.parametrize("name", RANKERS)
def test_every_head_and_rule_seals_within_budget(name, grader):
    assert_seals(grader, load_source(EXAMPLES / name))


def test_the_operators_seal_inside_a_candidate(grader):
    source = b"""
import torch, resolvent

class Everything(resolvent.Ranker):
    def __init__(self):
        super().__init__(2)
        self.embed, self.gain = torch.nn.Linear(2, 4), torch.nn.Parameter(torch.zeros(()))
        self.attention = resolvent.ReversalAttention(4, 2, mode="project", kappa=1.1, learned=True)

    def score(self, x, mask):
        mask, gain = x.norm(dim=-1) > 0.3, self.gain.sigmoid()
        h, _ = self.attention(self.embed(x), mask)
        for read in (resolvent.signed_resolvent, resolvent.stochastic_resolvent, resolvent.low_rank_resolvent):
            h = read(h, h, h, gain, mask)
        A = resolvent.signed_coupling(h, h, 0.5, mask, causal=True)
        h = resolvent.causal_resolvent(A, resolvent.neumann_resolvent(A, h, 2, mask), mask)
        return resolvent.linear_equivariant_resolvent(h.sum(-1), 0.1, 0.1, gain, mask)

def build(spec):
    return Everything()
"""
    assert_seals(grader, RankerSource(Manifest(name="everything"), {"candidate.py": source}))


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in RANKERS if name not in BELOW_THE_FLOOR])
def test_every_example_that_can_beat_distance_is_admissible_with_its_claims(name, grader):
    candidate = load_source(EXAMPLES / name)
    verdict = grader.grade(candidate, find_bed(candidate.manifest.bed), seed="0").verdict
    assert verdict.outcome in ("admissible", "accepted"), verdict.reason
