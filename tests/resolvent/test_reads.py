import math
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import resolvent
from tests.resolvent import support
from tests.resolvent.support import DTYPES, Draw, assert_near, every_dtype, every_size, examples, gains, seeds


def through_coupling(read, causal=False):
    return lambda q, k, v, gain, mask=None: read(
        resolvent.signed_coupling(q, k, gain, mask, causal=causal), v, mask=mask
    )


def plain_neumann(q, k, v, rho):
    A = support.plain_signed_coupling(q, k, rho)
    return v.double() + A @ v.double() + A @ (A @ v.double())


SET_READS = {
    "signed": (resolvent.signed_resolvent, support.plain_signed),
    "stochastic": (resolvent.stochastic_resolvent, support.plain_stochastic),
    "low_rank": (resolvent.low_rank_resolvent, support.plain_low_rank),
    "dense": (through_coupling(resolvent.dense_resolvent), support.plain_signed),
    "neumann": (through_coupling(partial(resolvent.neumann_resolvent, hops=2)), plain_neumann),
}
CAUSAL_READS = {
    "causal_signed": tuple(partial(read, causal=True) for read in SET_READS["signed"]),
    "causal_stochastic": tuple(partial(read, causal=True) for read in SET_READS["stochastic"]),
    "causal": (through_coupling(resolvent.causal_resolvent, True), partial(support.plain_signed, causal=True)),
}
READS = SET_READS | CAUSAL_READS
every_read = pytest.mark.parametrize("name", READS)


def operands(draw, size, episodes=2, scale=1.0):
    return draw.normal(episodes, size, 4, scale=scale), draw.normal(episodes, size, 4), draw.normal(episodes, size, 3)


@every_read
@every_size
@every_dtype
def test_a_read_matches_its_formula_in_float32_or_wider(name, size, dtype, device):
    read, plain = READS[name]
    q, k, v = operands(Draw(device, dtype), size, episodes=1 if size > 1000 else 3)
    result = read(q, k, v, 0.7)
    assert result.dtype == torch.promote_types(dtype, torch.float32)
    assert_near(result, plain(q, k, v, 0.7))


@pytest.mark.parametrize("name", SET_READS)
@every_size
@every_dtype
def test_reordering_the_candidates_reorders_the_read(name, size, dtype, device):
    read, draw = READS[name][0], Draw(device, dtype)
    (q, k, v), order = operands(draw, size, episodes=1), draw.order(size)
    assert_near(read(q[:, order], k[:, order], v[:, order], 0.7), read(q, k, v, 0.7)[:, order])


@every_read
@every_size
@every_dtype
def test_a_masked_candidate_equals_a_removed_one_whatever_it_holds(name, size, dtype, device):
    read, draw = READS[name][0], Draw(device, dtype)
    (q, k, v), mask = operands(draw, size), draw.mask(2, size)
    result = read(*(x.masked_fill(~mask[..., None], math.nan) for x in (q, k, v)), 0.7, mask)
    assert (result[~mask] == 0).all()
    for episode, live in enumerate(mask):
        assert_near(result[episode, live], read(q[episode, live], k[episode, live], v[episode, live], 0.7))


@every_read
@pytest.mark.parametrize("size", [1, 5, 200])
@every_dtype
def test_an_all_masked_set_reads_zero_with_zero_gradient(name, size, dtype, device):
    inputs = [x.requires_grad_() for x in operands(Draw(device, dtype), size)]
    result = READS[name][0](*inputs, 0.7, torch.zeros(2, size, dtype=torch.bool, device=device))
    assert all((x == 0).all() for x in (result, *torch.autograd.grad(result.sum(), inputs)))


@every_read
@pytest.mark.parametrize("size", [1, 5, 200])
@every_dtype
def test_the_largest_logits_give_no_nan(name, size, dtype, device):
    draw = Draw(device, dtype)
    q, k, v = (
        x.requires_grad_() for x in (draw.largest(2, size, 4), draw.largest(2, size, 4), draw.normal(2, size, 3))
    )
    result = READS[name][0](q, k, v, 0.7, draw.mask(2, size))
    assert result.isfinite().all()
    assert not any(x.isnan().any() for x in torch.autograd.grad(result.sum(), (q, k, v)))


sizes = st.integers(1, 40) | st.just(1030)
scales = st.sampled_from([1e-3, 1.0, 30.0, 1e4])


@examples(60)
@given(seeds, sizes, st.sampled_from(DTYPES), gains, scales)
def test_the_signed_coupling_has_norm_at_most_rho_and_an_empty_diagonal(device, seed, size, dtype, rho, scale):
    A = resolvent.signed_coupling(*operands(Draw(device, dtype, seed), size, 1, scale)[:2], rho)
    assert A.double().abs().sum(-1).max() <= rho * (1 + 4 * torch.finfo(A.dtype).eps)
    assert (A.diagonal(dim1=1, dim2=2) == 0).all()


@examples(40)
@given(seeds, sizes, st.sampled_from(DTYPES), gains, st.integers(0, 12))
def test_the_neumann_sum_is_within_its_error_bound(device, seed, size, dtype, rho, hops):
    q, k, v = operands(Draw(device, dtype, seed), size, episodes=1)
    A = resolvent.signed_coupling(q, k, rho)
    error = (resolvent.neumann_resolvent(A, v, hops) - support.plain_solve(A.double(), v)).abs().max()
    rounding = (8 + size**0.5) * torch.finfo(A.dtype).eps  # of sums of K terms, in the reference too
    assert error <= (rho ** (hops + 1) + rounding) / (1 - rho) * v.double().abs().max()


def test_the_neumann_bound_is_reached_by_constant_values(device):
    A, v = Draw(device).normal(6, 6).softmax(-1) * 0.8, torch.ones(6, dtype=torch.float64, device=device)
    assert_near(resolvent.dense_resolvent(A, v) - resolvent.neumann_resolvent(A, v, 3), 0.8**4 / 0.2 * v)


@examples(40)
@given(seeds, st.integers(1, 40), st.sampled_from(DTYPES), gains, scales, st.booleans())
def test_the_stochastic_read_weighs_real_rows_convexly(device, seed, size, dtype, gain, scale, causal):
    draw = Draw(device, dtype, seed)
    (q, k, _), mask = operands(draw, size, scale=scale), draw.mask(2, size)
    rows = torch.eye(size, dtype=dtype, device=device).expand(2, -1, -1)
    weights = resolvent.stochastic_resolvent(q, k, rows, gain, mask, causal=causal)
    rounding = 16 * torch.finfo(weights.dtype).eps / (1 - gain)
    assert weights.min() >= -rounding
    assert_near(weights.sum(-1), mask, rounding)
    assert (weights.mT[~mask] == 0).all()


@every_dtype
def test_the_stochastic_read_of_a_large_set_stays_within_the_values(dtype, device):
    q, k, v = operands(Draw(device, dtype), 1030, scale=8)
    result, v = resolvent.stochastic_resolvent(q, k, v, 0.4), v.double()
    assert (result <= v.amax(1, keepdim=True) + 1e-4).all()
    assert (result >= v.amin(1, keepdim=True) - 1e-4).all()


@every_size
def test_gain_zero_is_ordinary_attention(size, device):
    q, k, v = operands(Draw(device), size)
    assert_near(resolvent.stochastic_resolvent(q, k, v, 0.0), torch.nn.functional.scaled_dot_product_attention(q, k, v))


def test_the_softmax_coupling_is_stochastic_over_the_real_others(device):
    draw = Draw(device)
    (q, k, _), mask = operands(draw, 7), draw.mask(2, 7)
    P = resolvent.softmax_coupling(q, k, mask, include_self=False)
    assert torch.equal(P[0], mask[0].double().diag())  # a candidate that is alone listens to itself
    assert_near(P[1], support.plain_softmax(q[1], k[1], mask[1] * (1 - support.identity(q))) * mask[1, :, None])


@pytest.mark.parametrize("name", CAUSAL_READS)
def test_a_causal_read_ignores_later_candidates(name, device):
    read, (q, k, v) = READS[name][0], operands(Draw(device), 9)
    assert_near(read(q, k, v, 0.7)[:, :4], read(q[:, :4], k[:, :4], v[:, :4], 0.7))


def test_a_strictly_lower_series_ends_and_is_exact_at_any_gain(device):
    draw = Draw(device)
    A, v = draw.normal(2, 8, 8, scale=5).tril(-1), draw.normal(2, 8, 3)
    assert_near(resolvent.causal_resolvent(A, v), resolvent.neumann_resolvent(A, v, 7))
    with pytest.raises(ValueError, match="above its diagonal"):
        resolvent.causal_resolvent(A.mT, v)


def test_a_linear_equivariant_resolvent_changes_no_ranking_in_300_solvable_cases(device):
    for case in range(300):
        draw, size = Draw(device, DTYPES[case % 4], seed=case), (1, 2, 3, 7, 20, 63)[case % 6] if case > 3 else 1030
        own, shared, gain = (0.99 * Draw("cpu", seed=case + 300).normal(3).tanh()).tolist()
        gain = abs(gain)
        alpha, beta = own / gain, (shared - own) / gain / size
        scores = draw.normal(1, size)
        result = resolvent.linear_equivariant_resolvent(scores, alpha, beta, gain)
        W = alpha * support.identity(scores.mT) + beta
        assert_near(result, support.plain_solve(gain * W[None], scores[..., None])[..., 0])
        assert (result[0, scores[0].argsort()].diff() >= 0).all()
        assert scores[0, result.argmax()] == scores.max()


def test_a_linear_equivariant_resolvent_counts_real_candidates_only(device):
    draw = Draw(device)
    scores, mask = draw.normal(3, 9), draw.mask(3, 9)
    mask[2] = False
    result = resolvent.linear_equivariant_resolvent(scores.where(mask, math.nan), 0.3, 0.1, 0.5, mask)
    assert_near(result[1, mask[1]], resolvent.linear_equivariant_resolvent(scores[1, mask[1]], 0.3, 0.1, 0.5))
    assert (result[~mask] == 0).all()


@pytest.mark.parametrize(("alpha", "beta"), [(2.0, -0.5), (0.0, 0.5), (0.0, -0.5), (math.nan, 0.0)])
def test_a_linear_equivariant_coupling_at_or_past_its_pole_is_refused(alpha, beta):
    with pytest.raises(ValueError, match="spectral radius"):
        resolvent.linear_equivariant_resolvent(torch.ones(4), alpha, beta, 0.5)


@every_read
@pytest.mark.parametrize("gain", [1, 1.0, 1.5, -0.01, math.nan, math.inf, 1e300])
@pytest.mark.parametrize("wrap", [lambda gain: gain, torch.tensor], ids=["number", "tensor"])
def test_a_gain_outside_the_unit_interval_is_refused(name, gain, wrap, device):
    with pytest.raises(ValueError, match=r"must lie in \[0, 1\)"):
        READS[name][0](*operands(Draw(device, torch.float32), 3), wrap(gain))


def test_a_gain_that_rounds_to_one_is_refused():
    with pytest.raises(ValueError, match="rounds to 1"):
        resolvent.stochastic_resolvent(*operands(Draw("cpu", torch.float32), 3), 1 - 1e-9)


@every_read
def test_gradients_match_finite_differences(name, device):
    draw = Draw(device)
    inputs = [x.requires_grad_() for x in (*operands(draw, 4), torch.tensor(0.6, dtype=torch.float64, device=device))]
    assert torch.autograd.gradcheck(partial(READS[name][0], mask=draw.mask(2, 4)), inputs)


@every_read
@pytest.mark.parametrize("size", [4, 130])
def test_leading_axes_are_episodes_and_may_share_a_mask(name, size, device):
    read, draw = READS[name][0], Draw(device)
    (q, k, v), mask = operands(draw, size, episodes=6), draw.mask(2, size)
    by_head = read(*(x.unflatten(0, (2, 3)) for x in (q, k, v)), 0.7, mask[:, None])
    assert_near(by_head.flatten(0, 1), read(q, k, v, 0.7, mask.repeat_interleave(3, 0)))
    assert read(q[:0], k[:0], v[:0], 0.7).shape == (0, size, 3)


@pytest.mark.parametrize(
    ("change", "error", "cause"),
    [
        ({"mask": torch.ones(2, 2, 5)}, TypeError, "mask must be boolean"),
        ({"mask": torch.ones(2, 5, dtype=torch.bool)}, ValueError, r"mask has shape \[2, 5\]"),
        ({"mask": torch.ones(2, 2, 4, dtype=torch.bool)}, ValueError, "mask has shape"),
        ({"v": torch.ones(2, 2, 4, 3)}, ValueError, r"v is \[2, 2, 4, 3\]"),
        ({"k": torch.ones(2, 2, 5, 2)}, ValueError, "same width"),
        ({"v": torch.ones(2, 2, 5, 3, dtype=torch.cfloat)}, TypeError, "must be real"),
        ({"gain": torch.zeros(2)}, ValueError, "one number"),
        ({"tolerance": 0.0}, ValueError, "tolerance"),
    ],
)
def test_bad_operands_are_refused_with_the_cause(change, error, cause):
    x = torch.ones(2, 2, 5, 3)
    with pytest.raises(error, match=cause):
        resolvent.stochastic_resolvent(**{"q": x, "k": x, "v": x, "gain": 0.5, **change})
