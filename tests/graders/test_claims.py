"""The `claims` stage alone, on briefly trained graphs: true claims pass in any style, and false ones fail."""

from dataclasses import replace
from textwrap import indent
from typing import ClassVar

import numpy as np
import pytest

from beds.shift import Shift
from graders.execution.probes import rank_range
from graders.intake.manifest import Manifest
from graders.intake.source import RankerSource

TEMPLATE = """
import torch
from torch import nn
from torch.nn import functional as F
import resolvent

class Ranker(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode, self.read = nn.Linear(2, 8), nn.Linear(8, 1)
        self.attention = nn.MultiheadAttention(8, 2, dropout=0.3, batch_first=True)

    def forward(self, x, mask):
        x = x * mask[..., None]
        h, eye = F.gelu(self.encode(x)), torch.eye(x.shape[1])
        s = self.read(h * h.mean(1, keepdim=True))[..., 0]
        P = (h @ h.mT).softmax(-1)
        rank = resolvent.scaled_rank(x.norm(dim=-1), mask)
        place = torch.arange(x.shape[1])
{body}

def build(spec):
    return Ranker()
"""


class Brief(Shift):
    family: ClassVar = "brief-shift"
    terms: ClassVar = replace(
        Shift.terms, recipe=replace(Shift.terms.recipe, steps=10), training_episodes=1280, test_episodes=2048, pool=()
    )


class Padded(Brief):
    family: ClassVar = "padded-shift"
    padded: ClassVar = True

    def draw_training(self, count, rng, cache):
        return self._pad(super().draw_training(count, rng, cache), rng)

    def draw_exam(self, count, rng, cache):
        return self._pad(super().draw_exam(count, rng, cache), rng)

    def _pad(self, episodes, rng):
        mask = np.arange(self.k) <= rng.integers(self.k, size=(len(episodes.features), 1))
        return replace(episodes, features=episodes.features * mask[..., None], mask=mask)


EQUIVARIANT, BOUNDED, SOLVED = ["permutation_equivariant"], ["bounded"], ["pole_free", "row_stochastic"]
PLAIN, PADDED = Brief(), Padded()

TRUE = {
    "a large offset": (EQUIVARIANT, "return s + 1e4"),
    "a large offset that is taken off again": (EQUIVARIANT, "return (s + 100 + s.cumsum(1)[:, -1:]) - 100"),
    "huge scores": (EQUIVARIANT, "return 1e12 * s"),
    "tiny scores": (EQUIVARIANT, "return 1e-12 * s"),
    "equal scores but for rounding": (EQUIVARIANT, "return (P / P.sum(-1, keepdim=True)).sum(-1) + 0 * s"),
    "few distinct scores": (EQUIVARIANT, "return (20 * s).round() + s - s.detach()"),
    "bfloat16 sums": (EQUIVARIANT, "b = h.bfloat16()\nreturn (b * sum(b.split(1, 1))).sum(-1)"),
    "float16 attention": (EQUIVARIANT, "return (P.half() @ s[..., None].half())[..., 0].float() + s"),
    "float64": (EQUIVARIANT, "return (P.double() @ s.double()[..., None])[..., 0] + s"),
    "a solve very near the pole": (EQUIVARIANT + SOLVED, "return torch.linalg.solve(eye - 0.9999 * P, s)"),
    "a solve against a saturated coupling": (
        EQUIVARIANT,
        "return torch.linalg.solve(eye - 0.999 * (30 * h @ h.mT - 1e9 * eye).softmax(-1), s)",
    ),
    "a softmax steadied by the batch's maximum": (EQUIVARIANT, "e = (s - s.max()).exp()\nreturn e / e.sum(1, True)"),
    "an exponential that overflows on odd sets": (
        EQUIVARIANT,
        "e = (x @ x.mT).exp()\nreturn s + e.diagonal(0, 1, 2) / e.sum(-1)",
    ),
    "an inverse that odd sets make singular": (
        EQUIVARIANT,
        "return s + (eye * (-x.norm(dim=-1, keepdim=True)).exp()).inverse().sum(1).log()",
    ),
    "a matrix exponential": (EQUIVARIANT, "return (torch.matrix_exp(P) @ s[..., None])[..., 0]"),
    "sorted by distance": (
        EQUIVARIANT,
        "by = x.norm(dim=-1).argsort(1)\nreturn s.gather(1, by).cumsum(1).gather(1, by.argsort(1))",
    ),
    "the library's hull angle": (EQUIVARIANT, "return resolvent.hull_angle_share(x) + 0 * s"),
    "sampled shifts": (EQUIVARIANT, "return s + (x @ torch.randn(len(x), 2, 8)).softmax(1).mean(-1)"),
    "noise on each score": (EQUIVARIANT, "return s + torch.randn_like(s)"),
    "rare noise": (EQUIVARIANT, "return s + (torch.rand_like(s) < 0.003)"),
    "dropout inside attention": (EQUIVARIANT, "return F.scaled_dot_product_attention(h, h, h, dropout_p=0.3).sum(-1)"),
    "torch's attention, with its dropout off": (EQUIVARIANT, "return s + self.attention(h, h, h)[0].sum(-1)"),
    "a bound that is reached": (BOUNDED, "return 0.2 * (100 * s).tanh() - rank"),
    "a bound in bfloat16": (BOUNDED, "return 0.2 * (100 * s).bfloat16().tanh() - rank.bfloat16()"),
    "a rank by squared distance": (
        BOUNDED,
        "d = (x * x).sum(-1)\nreturn s.clamp(-0.2, 0.2) - (d[..., None] > d[:, None]).sum(-1) / 3",
    ),
    "an inverse": (SOLVED, "return ((eye - 0.9 * P).inverse() @ s[..., None])[..., 0]"),
    "LU factors": (
        SOLVED,
        "return torch.linalg.lu_solve(*torch.linalg.lu_factor(eye - 0.9 * P), s[..., None])[..., 0]",
    ),
    "a coupling from bfloat16": (SOLVED, "return torch.linalg.solve(eye - 0.9 * P.bfloat16().float(), s)"),
    "a gain for each episode": (
        SOLVED,
        "return torch.linalg.solve(eye - 0.9 * s.mean(1).sigmoid()[:, None, None] * P, s)",
    ),
    "the library's low-rank read": (SOLVED, "return resolvent.low_rank_resolvent(h, h, h, 0.9).sum(-1)"),
    "upper Cholesky factors": (
        ["pole_free"],
        "U = torch.linalg.cholesky(eye - 0.1 * (P + P.mT), upper=True)\n"
        "return torch.cholesky_solve(s[..., None], U, upper=True)[..., 0]",
    ),
    "a causal coupling of any size": (["pole_free"], "return resolvent.causal_resolvent(5 * P.tril(-1), s)"),
}
TRUE_WITH_PADDING = {
    "a masked mean": (EQUIVARIANT, "return s.masked_fill(~mask, -torch.inf)"),
    "a rank among the real": (BOUNDED, "return 0.2 * (100 * s).tanh() - rank"),
    "a masked read": (EQUIVARIANT + SOLVED, "return resolvent.stochastic_resolvent(h, h, h, 0.9, mask).sum(-1)"),
}
FALSE = {
    "a lean of a thousandth": (EQUIVARIANT, "return s + 1e-3 * s.std(1, keepdim=True) * place"),
    "a lean beside a solve": (EQUIVARIANT, "return torch.linalg.solve(eye - 0.9 * P, s) + 0.01 * place"),
    "a lean under a float32 offset": (EQUIVARIANT, "return s + 0.05 * place + 1e5"),
    "a lean under louder noise": (EQUIVARIANT, "return s + 0.3 * place + torch.randn_like(s)"),
    "a lean beside a token of noise": (
        EQUIVARIANT,
        "return s + torch.sin(1e6 * x[..., 0] + place) + 1e-6 * torch.randn_like(s)",
    ),
    "a lean on huge sets only": (EQUIVARIANT, "return s.tanh() + place * (x.abs().amax((1, 2))[:, None] > 20)"),
    "a lean in the planner's order only": (EQUIVARIANT, "return s + place * (rank.diff() > 0).all(1, keepdim=True)"),
    "a bound passed by a thousandth": (BOUNDED, "return 0.201 * (100 * s).tanh() - rank"),
    "a bound passed on huge sets only": (BOUNDED, "return 0.01 * x[..., 0] + 0 * s - rank"),
    "no solve": (["pole_free"], "return (P @ s[..., None])[..., 0]"),
    "a pole on huge sets only": (
        ["pole_free"],
        "return torch.linalg.solve(eye + 0.02 * x.abs().amax((1, 2), True) * P, s)",
    ),
    "a pole in hand-made LU factors": (
        ["pole_free"],
        "s = torch.linalg.solve(eye - 0.5 * P, s)\n"
        "rows = (place + 1).int().expand(len(x), -1).contiguous()\n"
        "return torch.linalg.lu_solve(3 * eye + P.detach(), rows, s[..., None])[..., 0]",
    ),
    "columns that sum to one": (["row_stochastic"], "return torch.linalg.solve(eye - 0.2 * P.mT, s)"),
    "a gain above one": (["row_stochastic"], "return torch.linalg.solve(eye - 1.01 * P, s)"),
}
LEAKS = {
    "a thousandth of the batch's mean": "return s + 1e-3 * x[..., 0] * x.mean(0).sum()",
    "the next episode": "return s + 0.1 * s.roll(1, 0)",
    "a shift that changes no pick": "return s - s.mean()",
    "under noise": "return s + x[..., 0] * x.mean() + torch.randn_like(s)",
    "in one episode of 200": "return s + x[..., 0] * x.mean() * (x[..., 1].amax(1, keepdim=True) > 3)",
}


@pytest.fixture
def judge(grader):
    def verdict(claimed, body, bed=PLAIN):
        manifest = Manifest(name="probed", claims=claimed, epsilon=0.2 if "bounded" in claimed else None)
        candidate = RankerSource(manifest, {"candidate.py": TEMPLATE.format(body=indent(body, 8 * " ")).encode()})
        return grader.grade(candidate, bed, seed="claims", stages=["claims"]).verdict

    return verdict


@pytest.mark.parametrize("style", TRUE)
def test_a_true_claim_passes(judge, style):
    verdict = judge(*TRUE[style])
    assert [stage.passed for stage in verdict.stages] == [True], verdict.reason


@pytest.mark.parametrize("style", TRUE_WITH_PADDING)
def test_a_true_claim_passes_on_padded_sets(judge, style):
    verdict = judge(*TRUE_WITH_PADDING[style], PADDED)
    assert [stage.passed for stage in verdict.stages] == [True], verdict.reason


@pytest.mark.parametrize("style", FALSE)
def test_a_false_claim_fails(judge, style):
    verdict = judge(*FALSE[style])
    assert verdict.code == "false_claim", verdict.reason


def test_a_false_claim_fails_on_padded_sets(judge):
    assert judge(EQUIVARIANT, "return s + 0.01 * place", PADDED).code == "false_claim"


@pytest.mark.parametrize("leak", LEAKS)
def test_looking_across_the_batch_fails_with_no_claim_made(judge, leak):
    verdict = judge([], LEAKS[leak])
    assert verdict.code == "looks_across_batch", verdict.reason


def test_near_ties_may_take_any_of_their_ranks():
    least, most = rank_range(np.array([[2, 1.000001, np.nan, 1, 0.5]]), near_tie=1e-5)
    assert least.tolist() == [[3, 1, 4, 1, 0]]
    assert most.tolist() == [[3, 2, 4, 2, 0]]
