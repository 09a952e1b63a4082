import math

import pytest
import torch

from resolvent import ReversalAttention, WeightedReversal, dense_resolvent
from tests.resolvent.support import Draw, assert_near, every_dtype, every_size, identity

SEED = 2327
every_kappa = pytest.mark.parametrize(("size", "kappa"), [(2, 0.5), (9, 1.0), (12, 1.2), (63, 0.98), (1030, 1.001)])
every_mode = pytest.mark.parametrize("mode", ["penalty", "project"])


def plain_reversal(like, kappa):
    positions = torch.arange(like.shape[-2], dtype=torch.float64, device=like.device)
    delta = kappa ** (positions - positions.mean())
    return delta.square().diag() @ identity(like).flip(0)


def attention_matrix(size, device, seed=SEED):
    return Draw(device, seed=seed).normal(size, size).softmax(-1)


@every_size
@every_dtype
def test_each_operation_matches_the_matrix_product(size, dtype, device):
    kappa, P = 2 ** (1 / size), attention_matrix(size, device).to(dtype)
    reversal, G, wide = WeightedReversal(kappa), plain_reversal(P, kappa), P.double()
    GP = G @ wide
    commutator = GP - wide @ G
    assert_near(reversal(P), GP)
    assert_near(reversal(reversal(P)), P)
    assert_near(reversal.commutator(P), commutator)
    assert_near(reversal.project(P), (wide + GP @ G) / 2)
    assert_near(
        reversal.penalty(P, eps=0.1), commutator.square().sum() / (G.square().sum() * wide.square().sum() + 0.1)
    )


@every_kappa
def test_the_commutator_of_a_perturbed_symmetric_matrix_is_linear_in_the_perturbation(size, kappa, device):
    G = WeightedReversal(kappa)
    symmetric, noise = G.project(attention_matrix(size, device)), Draw(device).normal(size, size)
    for epsilon in (1e-2, 0.1, 1.0):
        assert_near(G.commutator(symmetric + epsilon * noise).norm(), epsilon * G.commutator(noise).norm(), 1e-12)


@every_kappa
def test_powers_and_the_resolvent_of_a_symmetric_matrix_commute(size, kappa, device):
    G = WeightedReversal(kappa)
    P = G.project(attention_matrix(size, device))
    for matrix in (P, P @ P, P.matrix_power(4), dense_resolvent((1 - 0.37) * P, identity(P))):
        assert G.commutator(matrix).norm() <= 1e-12 * matrix.norm()


@every_kappa
@pytest.mark.parametrize("gamma", [0.05, 0.37, 1.0])
def test_the_resolvents_commutator_is_the_attentions_between_two_resolvents(size, kappa, gamma, device):
    G, P = WeightedReversal(kappa), attention_matrix(size, device)
    S = dense_resolvent((1 - gamma) * P, identity(P))
    expected = (1 - gamma) * S @ G.commutator(P) @ S
    assert (G.commutator(S) - expected).norm() <= 1e-12 * expected.norm()


def test_the_projection_keeps_row_sums_only_at_kappa_one(device):
    P = attention_matrix(8, device)
    assert (WeightedReversal(1.0).project(P).sum(1) - 1).abs().max() < 1e-12
    assert (WeightedReversal(1.2).project(P).sum(1) - 1).abs().max() > 0.1


def test_where_the_weights_overflow_the_penalty_is_still_right_and_the_rest_is_refused(device):
    G, P = WeightedReversal(1.2), attention_matrix(1030, device)
    assert_near(G.penalty(P.float()), G.penalty(P))
    for operation in (G, G.commutator, G.project):
        with pytest.raises(ValueError, match="overflow"):
            operation(P.float())


@pytest.mark.parametrize("learned", [False, True])
def test_a_masked_position_equals_a_removed_one(learned, device):
    G, draw = WeightedReversal(1.3, learned=learned).to(device), Draw(device)
    P, mask = draw.normal(4, 9, 9), draw.mask(4, 9)
    padded = P.where(mask[..., None] & mask[:, None], math.nan)
    for episode, live in enumerate(mask):
        bare = P[episode, live][:, live]
        assert_near(G(P, mask)[episode, live], G(P[episode, live]))
        assert_near(G.penalty(padded, mask)[episode], G.penalty(bare))
        for operation in (G.commutator, G.project):
            assert_near(operation(padded, mask)[episode, live][:, live], operation(bare))


@every_mode
@every_dtype
def test_attention_ignores_padding_and_an_empty_sequence(mode, dtype, device):
    torch.manual_seed(0)
    layer, draw = ReversalAttention(8, 2, mode=mode, kappa=1.1, learned=True).to(device, dtype), Draw(device, dtype)
    x, mask = draw.normal(3, 7, 8), draw.mask(3, 7)
    mask[2] = False
    output, penalty = layer(x.where(mask[..., None], math.nan), mask)
    outputs, penalties = zip(*(layer(x[episode, mask[episode]][None]) for episode in (0, 1)), strict=True)
    assert_near(output[mask], torch.cat(outputs, 1)[0])
    assert_near(penalty, sum(penalties) / 2)
    assert (output[~mask] == 0).all()
    assert all(x.isfinite().all() for x in torch.autograd.grad(output.sum() + penalty, list(layer.parameters())))


def test_projected_attention_commutes_in_every_head(device):
    layer = ReversalAttention(8, 2, mode="project", kappa=1.1).to(device)
    assert layer.reversal.commutator(layer.attention(Draw(device).normal(3, 7, 8))).abs().max() < 1e-12


@every_mode
def test_gradients_of_the_input_and_of_kappa_match_finite_differences(mode, device):
    layer, draw = ReversalAttention(4, 2, mode=mode, learned=True).to(device), Draw(device)
    x, log_kappa, mask = draw.normal(2, 5, 4), draw.normal(scale=0.1), draw.mask(2, 5)

    def attend(x, log_kappa):
        return torch.func.functional_call(layer, {"reversal.log_kappa": log_kappa}, (x, mask))

    assert torch.autograd.gradcheck(attend, (x.requires_grad_(), log_kappa.requires_grad_()))


def test_descending_the_penalty_recovers_kappa():
    P, G = WeightedReversal(1.15).project(attention_matrix(10, "cpu")), WeightedReversal(learned=True)
    for _ in range(100):
        G.log_kappa.data -= 0.05 * torch.autograd.grad(G.penalty(P), G.log_kappa)[0]
    assert G.kappa == pytest.approx(1.15, abs=1e-3)


@pytest.mark.parametrize("kappa", [0.0, -1.0, math.nan, math.inf])
def test_a_kappa_that_is_not_positive_and_finite_is_refused(kappa):
    with pytest.raises(ValueError, match="kappa must be"):
        WeightedReversal(kappa)
