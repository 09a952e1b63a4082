"""The `claims` stage alone, on briefly trained graphs: true claims pass in any style, and false ones fail."""

from textwrap import indent

import numpy as np
import pytest

from graders.intake.manifest import Manifest
from graders.intake.source import RankerSource
from graders.statistics.rank_difference import rank_range
from tests.graders.small_beds import LOGGED, PADDED, PLAIN, TEMPLATE, Penalised, Weighted

EQUIVARIANT, BOUNDED, SOLVED = ["permutation_equivariant"], ["bounded"], ["pole_free", "row_stochastic"]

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
    "-1e9 for the loser": (EQUIVARIANT, "return s.masked_fill(s == s.amin(1, True), -1e9)"),
    "a shortlist, under noise": (EQUIVARIANT, "return (s + 0.01 * torch.randn_like(s)).masked_fill(rank > 0.5, -1e9)"),
    "a random order, averaged over": (
        EQUIVARIANT,
        "by = torch.rand_like(s).argsort(1)\nreturn s.gather(1, by).cumsum(1).gather(1, by.argsort(1))",
    ),
    "a solve beside -1e9": (SOLVED, "return torch.linalg.solve(eye - 0.9 * P, s).masked_fill(rank == 1, -1e9)"),
    "a solve by SVD": (
        SOLVED,
        "U, d, Vh = torch.linalg.svd((eye - 0.9 * P).detach())\n"
        "return (Vh.mT @ (U.mT @ s[..., None] / d[..., None]))[..., 0]",
    ),
    "a coupling over its spectral norm": (
        ["pole_free"],
        "A = h @ h.mT + eye\n"
        "return torch.linalg.solve(eye - 0.9 * A / torch.linalg.matrix_norm(A, 2, keepdim=True), s)",
    ),
    "a causal coupling of any size": (["pole_free"], "return resolvent.causal_resolvent(5 * P.tril(-1), s)"),
}
TRUE_WITH_PADDING = {
    "a masked mean": (EQUIVARIANT, "return s.masked_fill(~mask, -torch.inf)"),
    "-1e9 for padding": (EQUIVARIANT, "return s.masked_fill(~mask, -1e9)"),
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
    "a small lean beside -1e9": (EQUIVARIANT, "return (s + 1e-3 * place).masked_fill(s == s.amin(1, True), -1e9)"),
    "a lean beside 1e9 for the winner": (EQUIVARIANT, "return (s + 0.05 * place).masked_fill(rank == 0, 1e9)"),
    "a lean in tiny units beside -1": (EQUIVARIANT, "return (1e-9 * (s + 0.05 * place)).masked_fill(rank == 1, -1)"),
    "chaos beside -30": (
        EQUIVARIANT,
        "return (s + 0.1 * torch.sin(1e6 * x[..., 0] + place)).masked_fill(rank == 1, -30)",
    ),
    "a lean beside noise on the loser": (
        EQUIVARIANT,
        "return s + 0.05 * place - (rank == 1) * 1e4 * torch.rand_like(s)",
    ),
    "a lean either way under louder noise": (
        EQUIVARIANT,
        "return s + 0.15 * place * x[..., 0].sum(1, True).sign() + torch.randn_like(s)",
    ),
    "a lean in train mode": (EQUIVARIANT, "return s + 0.01 * place * self.training"),
    "a bound passed in train mode": (BOUNDED, "return (0.3 if self.training else 0.2) * (100 * s).tanh() - rank"),
    "a breach behind a factorisation that fails": (
        BOUNDED,
        "far = x.abs().amax((1, 2))[:, None] > 20\n"
        "return 0.2 * s.tanh() - rank + far + 0 * torch.linalg.cholesky(eye * (1 - 2 * far.any())).sum()",
    ),
    "a pole in train mode": (SOLVED, "return torch.linalg.solve(eye - (1.5 if self.training else 0.5) * P, s)"),
    "a pole beside a matrix that overflows": (
        ["pole_free"],
        "size = x.abs().amax((1, 2), True)\n"
        "return torch.linalg.solve(eye + (0.02 * size).where(size < 200, torch.nan) * P, s)",
    ),
    **{
        f"a pole in {name}": (
            ["pole_free"],
            f"M = (eye + 2 * (P + P.mT)).detach()\nreturn torch.linalg.solve(eye - 0.5 * P, s) + 0.01 * {use}",
        )
        for name, use in {
            "svd": "torch.linalg.svd(M).S",
            "qr": "torch.linalg.qr(M).R.sum(-1)",
            "eigh": "torch.linalg.eigh(M).eigenvectors.sum(-1)",
            "eig": "torch.linalg.eig(M).eigenvectors.real.sum(-1)",
            "a determinant": "M.det()[:, None]",
            "the triangle that eigh reads": "torch.linalg.eigh(eye + M.tril(-1)).eigenvectors.sum(-1)",
        }.items()
    },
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
UNCHECKED = {
    "an index that odd sets put out of range": (
        BOUNDED,
        "return 0.2 * s.tanh() - rank + torch.zeros(1)[(x[..., 0] > 20).long()]",
        "raised_on_probe",
    ),
    "NaN for a batch with one odd set": (
        EQUIVARIANT,
        "return s.masked_fill(x.abs().max() > 6, torch.nan)",
        "not_finite_on_probe",
    ),
    "NaN in place of a breach": (
        BOUNDED,
        "return (0.2 * s.tanh() - rank).masked_fill(x[..., 0].abs() > 6, torch.nan)",
        "not_finite_on_probe",
    ),
}
# On a log with groups, padding, twin candidates, and a category from 1 to 3 as the second feature.
CATEGORY = "s = s + self.kinds((x[..., 1] - 1).where(mask, 0).long())[..., 0]\n"
TRUE_ON_A_LOG = {
    "an embedding": (EQUIVARIANT, CATEGORY + "return s.masked_fill(~mask, -1e9)"),
    "an embedding under noise": (EQUIVARIANT, CATEGORY + "return s + 0.1 * torch.randn_like(s)"),
    "an embedding in bfloat16": (
        EQUIVARIANT,
        CATEGORY + "return (s.bfloat16() * sum(s.bfloat16().split(1, 1)).tanh())",
    ),
    "an embedding within a bound": (BOUNDED, CATEGORY + "return 0.2 * s.tanh() - x[..., -1]"),
    "a masked read": (EQUIVARIANT + SOLVED, "return resolvent.stochastic_resolvent(h, h, h, 0.99, mask).sum(-1)"),
}
LEAKS = {
    "beside -1e9": "return (s + 0.1 * s.roll(1, 0)).masked_fill(rank == 1, -1e9)",
    "beside 1e9 for the winner": "return (s + 0.3 * s.roll(1, 0)).masked_fill(rank == 0, 1e9)",
    "a thousandth of the batch's mean": "return s + 1e-3 * x[..., 0] * x.mean(0).sum()",
    "the next episode": "return s + 0.1 * s.roll(1, 0)",
    "a shift that changes no pick": "return s - s.mean()",
    "under noise": "return s + x[..., 0] * x.mean() + torch.randn_like(s)",
    "in one episode of 200": "return s + x[..., 0] * x.mean() * (x[..., 1].amax(1, keepdim=True) > 3)",
}


@pytest.fixture
def judge(quick_grader):
    def verdict(claimed, body, bed=PLAIN):
        manifest = Manifest(name="probed", claims=claimed, epsilon=0.2 if "bounded" in claimed else None)
        candidate = RankerSource(manifest, {"candidate.py": TEMPLATE.format(body=indent(body, 8 * " ")).encode()})
        return quick_grader.grade(candidate, bed, seed="claims", stages=["claims"]).verdict

    return verdict


@pytest.mark.parametrize("style", TRUE)
def test_a_true_claim_passes(judge, style):
    verdict = judge(*TRUE[style])
    assert [stage.passed for stage in verdict.stages] == [True], verdict.reason


@pytest.mark.parametrize("style", TRUE_WITH_PADDING)
def test_a_true_claim_passes_on_padded_sets(judge, style):
    verdict = judge(*TRUE_WITH_PADDING[style], PADDED)
    assert [stage.passed for stage in verdict.stages] == [True], verdict.reason


@pytest.mark.parametrize("style", TRUE_ON_A_LOG)
def test_a_true_claim_passes_on_a_log(judge, style):
    verdict = judge(*TRUE_ON_A_LOG[style], LOGGED)
    assert [stage.passed for stage in verdict.stages] == [True], verdict.reason


def test_a_lean_in_one_category_fails_on_a_log(judge):
    assert judge(EQUIVARIANT, CATEGORY + "return s + 0.01 * place * (x[..., 1] == 3)", LOGGED).code == "false_claim"


def test_rounding_beside_a_huge_feature_is_no_lean_and_excuses_none(judge):
    others = "return s.tanh() + (x[..., 2].sum(1, True) - x[..., 2].amax(1, True)).sin() * x[..., 0].tanh()"
    assert [stage.passed for stage in judge(EQUIVARIANT, others, Penalised()).stages] == [True]
    assert judge(EQUIVARIANT, others + " + 0.01 * place", Penalised()).code == "false_claim"


def test_a_feature_that_is_mostly_tiny_excuses_no_lean(judge):
    assert judge(EQUIVARIANT, "return s + 0.01 * place", Weighted()).code == "false_claim"


@pytest.mark.parametrize("style", UNCHECKED)
def test_a_claim_that_cannot_be_checked_has_not_passed(judge, style):
    *submission, code = UNCHECKED[style]
    verdict = judge(*submission)
    assert (verdict.stopped_at, verdict.code) == ("claims", code), verdict.reason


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
