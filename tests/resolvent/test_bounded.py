import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

import resolvent
from tests.resolvent.support import Draw, assert_near, every_dtype, every_size, examples, seeds


@pytest.mark.parametrize("column", [None, 1])
def test_untrained_it_scores_minus_the_scaled_base_rank(column, device):
    x = Draw(device).normal(5, 9, 3)
    cost = x.norm(dim=-1) if column is None else x[..., column]
    assert_near(resolvent.BoundedOperator(3, base_column=column).to(device)(x), cost.argsort(1).argsort(1) / -8)


def test_ranks_are_among_real_candidates_and_ties_rank_equally():
    cost, mask = torch.tensor([3.0, 1.0, -9.0, 1.0, 2.0, 7.0]), torch.tensor([True, True, False, True, True, True])
    assert resolvent.scaled_rank(cost, mask).tolist() == [0.75, 0, 0, 0, 0.5, 1]


@every_size
@every_dtype
@pytest.mark.parametrize("epsilon", [0.05, 0.2])
@torch.no_grad()
def test_even_a_saturated_operator_picks_within_two_epsilon_of_the_best_rank(size, dtype, epsilon, device):
    torch.manual_seed(size)
    operator, draw, episodes = resolvent.BoundedOperator(2, epsilon=epsilon), Draw(device, dtype), max(2, 500 // size)
    torch.nn.init.normal_(operator.up.weight, std=1000)
    x, mask = draw.normal(episodes, size, 2), draw.mask(episodes, size)
    base, correction = operator.to(device).parts(x, mask)
    pick = operator(x, mask).argmax(1, keepdim=True)
    assert resolvent.saturation(correction, epsilon, mask) > 0.9
    assert correction.abs().max() <= epsilon
    assert base.gather(1, pick).max() <= 2 * epsilon
    assert resolvent.within_reach(base, epsilon, mask).gather(1, pick).all()


@examples(50)
@given(seeds, st.integers(1, 30), st.floats(0.01, 0.6))
def test_the_reach_is_exactly_the_candidates_that_some_correction_can_pick(seed, size, epsilon):
    base = resolvent.scaled_rank(Draw("cpu", seed=seed).normal(size))
    kindest = base + epsilon * (1 - 2 * torch.eye(size, dtype=torch.float64))  # row k favours candidate k
    assert torch.equal(resolvent.within_reach(base, epsilon), kindest.diagonal() <= kindest.amin(1))


def test_saturation_is_the_mean_use_of_the_bound_by_real_candidates():
    correction, mask = torch.tensor([[0.2, -0.1, math.nan]]), torch.tensor([[True, True, False]])
    assert resolvent.saturation(correction, 0.2, mask).item() == pytest.approx(0.75)


def plain_loss_terms(cost, success):
    mass = -(-cost / 0.05).softmax(0)[success].sum().log() if success.any() else None
    lowest = cost.argsort()[:16]
    if 0 < success[lowest].sum() < len(lowest):
        cost, success = cost[lowest], success[lowest]
    pairs = functional.softplus((0.02 + cost[success, None] - cost[~success]) / 0.05)
    return mass, pairs.mean() if pairs.numel() else None


@pytest.mark.parametrize("size", [3, 40])
def test_the_loss_and_its_gradient_follow_the_published_definition(size, device):
    draw = Draw(device)
    mask = draw.mask(30, size)
    base, correction = resolvent.scaled_rank(draw.normal(30, size), mask), draw.normal(30, size, scale=0.1)
    success = draw.normal(30, size) > 0.8
    success[1], success[2], success[3], mask[4] = True, False, base[3] == 1, False
    correction.requires_grad_()
    terms = [plain_loss_terms(c[live], s[live]) for c, s, live in zip(base + correction, success, mask, strict=True)]
    mass, margin = (
        torch.stack([term for term in kind if term is not None]).mean() for kind in zip(*terms, strict=True)
    )
    expected = mass + 0.25 * margin + 0.1 * correction[mask].square().mean()
    loss = resolvent.bounded_loss(base, correction.where(mask, math.nan), success, mask)
    assert_near(loss, expected)
    assert_near(*(torch.autograd.grad(each, correction)[0] for each in (loss, expected)))


def test_the_gate_keeps_the_base_pick_unless_the_advantage_passes_the_threshold():
    base, correction = torch.tensor([[0.0, 0.125, 1.0]]), torch.tensor([[0.0, -0.25, 0.0]])
    assert resolvent.gated_pick(base, correction, 0.1).tolist() == [1]
    assert resolvent.gated_pick(base, correction, 0.125).tolist() == [0]
    assert resolvent.gated_pick(base, correction, 0.1, torch.tensor([[False, False, True]])).tolist() == [2]


@examples(30)
@given(seeds)
def test_no_threshold_beats_the_calibrated_one(device, seed):
    draw = Draw(device, seed=seed)
    mask, value = draw.mask(40, 5), draw.normal(40, 5)
    base = resolvent.scaled_rank(draw.normal(40, 5), mask)
    correction = draw.normal(40, 5, scale=2).round() / 8  # coarse, so that advantages tie

    def total(threshold):
        return value.gather(1, resolvent.gated_pick(base, correction, threshold, mask)[:, None]).sum().item()

    best = max(total(step / 64) for step in range(-128, 128))
    assert total(resolvent.calibrate_gate(base, correction, value, mask)) == pytest.approx(best)


def test_a_correction_that_only_harms_is_never_let_through():
    base, correction = torch.tensor([[0.0, 0.1]]), torch.tensor([[0.2, -0.2]])
    assert resolvent.calibrate_gate(base, correction, -base) == math.inf


def test_of_equally_good_thresholds_the_gate_takes_the_most_permissive_midpoint():
    base = torch.tensor([[0.0, 0.125]]).expand(4, 2)
    correction = torch.tensor([[0.0, -0.125 - advantage] for advantage in (0.5, 0.375, 0.25, 0.125)])
    value = torch.tensor([[0.0, benefit] for benefit in (1, 0, 0, -1)])
    assert resolvent.calibrate_gate(base, correction, value) == (0.25 + 0.125) / 2
    assert resolvent.calibrate_gate(base[:3], correction[:3], value[:3]) == -math.inf


def test_a_fused_base_is_not_ranked_again():
    x = torch.tensor([[[1.0, 30.0], [2.0, 10.0], [3.0, 20.0], [0.0, 0.0]]])
    mask, fused = torch.tensor([[True, True, True, False]]), torch.tensor([[0.58, 0.21, 0.71, 0.0]])
    assert_near(resolvent.BoundedOperator(2, base_column={0: 0.42, 1: 0.58}).parts(x, mask)[0], fused)
    given_fused = resolvent.BoundedOperator(1, base_column=0, rank_base=False)
    assert_near(given_fused.parts(fused[..., None], mask)[0], fused)
