import math
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch.nn import functional

import resolvent
from tests.resolvent import support
from tests.resolvent.support import HEADS, RANKERS, Draw, assert_near, build, every_dtype, every_size

every_ranker = pytest.mark.parametrize("name", RANKERS)
every_head = pytest.mark.parametrize("name", HEADS)


@every_ranker
@every_size
@every_dtype
@torch.no_grad()
def test_reordering_the_candidates_reorders_the_scores(name, size, dtype, device):
    ranker, draw = build(name).to(device, dtype), Draw(device, dtype)
    x, order = draw.normal(1, size, 2), draw.order(size)
    x[:, -1] = x[:, 0]  # twins, whose tie must not be broken by position
    scores = ranker(x)
    assert (scores.shape, scores.dtype) == ((1, size), torch.promote_types(dtype, torch.float32))
    assert_near(ranker(x[:, order]), scores[:, order])


@every_ranker
@every_size
@every_dtype
@torch.no_grad()
def test_a_masked_candidate_equals_a_removed_one_and_scores_minus_infinity(name, size, dtype, device):
    ranker, draw = build(name).to(device, dtype), Draw(device, dtype)
    x, mask = draw.normal(2, size, 2), draw.mask(2, size)
    scores = ranker(x.masked_fill(~mask[..., None], math.nan), mask)
    assert (scores[~mask] == -math.inf).all()
    assert_near(scores[mask], torch.cat([ranker(points[None, live])[0] for points, live in zip(x, mask, strict=True)]))


@every_ranker
@pytest.mark.parametrize("size", [1, 5, 200])
@every_dtype
def test_an_all_masked_set_and_the_largest_features_give_no_nan(name, size, dtype, device):
    ranker, draw = build(name).to(device), Draw(device, dtype)
    x, mask = draw.largest(3, size, 2), draw.mask(3, size)
    mask[2] = False
    scores = ranker(x, mask)
    assert scores[mask].isfinite().all()
    assert (scores[~mask] == -math.inf).all()


@every_head
@pytest.mark.parametrize("size", [5, 200])
def test_padding_adds_nothing_to_the_gradients(name, size, device):
    head, draw = build(name).to(device), Draw(device, torch.float32)
    x, mask = draw.normal(3, size, 2), draw.mask(3, size)
    mask[2] = False
    padded = head(x.masked_fill(~mask[..., None], math.nan), mask)[mask].sum()
    bare = sum(head(x[episode, mask[episode]][None]).sum() for episode in (0, 1))
    gradients = (torch.autograd.grad(total, list(head.parameters())) for total in (padded, bare))
    assert_near(*(torch.nn.utils.parameters_to_vector(part.contiguous() for part in each) for each in gradients))


@every_head
def test_gradients_match_finite_differences(name, device):
    head, draw = build(name).to(device, torch.float64), Draw(device)
    x, mask = draw.normal(2, 5, 2).requires_grad_(), draw.mask(2, 5)
    names, parameters = zip(*head.named_parameters(), strict=True)

    def scores(x, *parameters):
        return torch.func.functional_call(head, dict(zip(names, parameters, strict=True)), (x, mask))[mask]

    assert torch.autograd.gradcheck(scores, (x, *parameters), fast_mode=True)


def plain_mix(name, head, h):
    """m for each head, from its definition. The low-rank head reads m − h."""
    if name == "deepsets":
        return h.mean(1, keepdim=True)
    (q, k), g = head.query_key(h).chunk(2, -1), 0.99 * head.gain_logit.sigmoid()
    if name == "low_rank_resolvent":
        return support.plain_low_rank(q, k, h, g) - h
    if name == "signed_resolvent":
        return support.plain_signed(q, k, h, g)
    A = g * support.plain_softmax(q, k, 1 - support.identity(h))
    if name == "resolvent":
        return support.plain_solve(A, h)
    return sum(A.matrix_power(hop) @ h for hop in range({"one_hop": 2, "neumann": 5}[name]))


@pytest.mark.parametrize(
    "name", ["deepsets", "one_hop", "neumann", "resolvent", "signed_resolvent", "low_rank_resolvent"]
)
@pytest.mark.parametrize(("episodes", "size"), [(3, 4), (30, 200)])
def test_a_heads_scores_and_gradients_follow_its_definition(name, episodes, size, device):
    head, x = build(name).to(device, torch.float64), Draw(device).normal(episodes, size, 2, scale=3)
    h = head.encode(x)
    plain, fast = head.read(functional.gelu(head.own(h) + head.mixed(plain_mix(name, head, h))))[..., 0], head(x)
    assert_near(fast, plain)
    gradients = (torch.autograd.grad(scores.square().sum(), list(head.parameters())) for scores in (fast, plain))
    assert_near(*(torch.cat([part.flatten() for part in each]) for each in gradients))


def test_the_transformer_layer_is_torchs_pre_norm_layer(device):
    ours = build("set_transformer").layers[0].to(device, torch.float64)
    theirs = torch.nn.TransformerEncoderLayer(32, 4, 64, 0.0, "gelu", batch_first=True, norm_first=True)
    theirs.to(device, torch.float64)
    attention = theirs.self_attn
    attention.in_proj_weight, attention.in_proj_bias = ours.attention.query_key_value.parameters()
    attention.out_proj, theirs.norm1 = ours.attention.output, ours.norm
    theirs.norm2, theirs.linear1, _, theirs.linear2 = ours.feed_forward
    h = Draw(device).normal(2, 5, 32)
    assert_near(ours(h, None), theirs(h))


@pytest.mark.parametrize("name", ["resolvent", "signed_resolvent", "low_rank_resolvent"])
@pytest.mark.parametrize("theta", [-1e4, 1e4])
def test_no_learned_gain_reaches_the_pole(name, theta, device):
    head = build(name).to(device)
    torch.nn.init.constant_(head.gain_logit, theta)
    assert 0 <= head.gain() < 1
    assert head(Draw(device, torch.float32).normal(2, 200, 2)).isfinite().all()


@every_ranker
@pytest.mark.parametrize("shape", [(4, 2), (1, 4, 3), (1, 0, 2)])
def test_features_of_the_wrong_shape_are_refused(name, shape):
    with pytest.raises(ValueError, match=r"takes x of shape \[B, K, 2\]"):
        build(name)(torch.zeros(shape))


@every_ranker
def test_an_empty_batch_gets_no_scores(name, device):
    assert build(name).to(device)(torch.zeros(0, 70, 2, device=device)).shape == (0, 70)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: resolvent.DeepSets(0), "features must be"),
        (lambda: resolvent.DeepSets(2, width=8.0), "width must be"),
        (lambda: resolvent.SetTransformer(2, width=30), "multiple of heads"),
        (lambda: resolvent.Resolvent(2, coupling="dense"), "coupling must be"),
        (lambda: resolvent.Neumann(2, hops=0), "hops must be"),
        (lambda: resolvent.LowRankResolvent(2, rank=0), "rank must be"),
        (lambda: resolvent.BoundedOperator(2, epsilon=math.nan), "epsilon must be"),
        (lambda: resolvent.BoundedOperator(2, base_column=2), "base_column must be"),
        (lambda: resolvent.Distance(2, columns=[]), "number of columns"),
        (lambda: resolvent.HullAngle(3), "two dimensions"),
        (lambda: resolvent.ShiftVote(2, -1.0), "scale must be"),
    ],
)
def test_bad_settings_are_refused_with_the_cause(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


def test_standardise_learns_each_features_scale_from_the_real_candidates_alone():
    generator, layer = torch.Generator().manual_seed(0), resolvent.Standardise(3)
    x = torch.randn(64, 8, 3, generator=generator) * torch.tensor([1e-6, 1e4, 0]) + torch.tensor([0, 5e4, 1000.1])
    mask = torch.rand(64, 8, generator=generator) < 0.7
    for rows in torch.arange(64).split(16):
        layer(x[rows].where(mask[rows, :, None], torch.nan), mask[rows])
    standard = layer.eval()(x, mask)[mask]
    torch.testing.assert_close(standard.mean(0), torch.zeros(3), atol=0.05, rtol=0)
    torch.testing.assert_close(standard.std(0), torch.tensor([1.0, 1, 0]), atol=0.05, rtol=0)


@pytest.mark.parametrize(
    "name", ["Pointwise", "DeepSets", "SetTransformer", "Neumann", "OneHop", "Resolvent", "LowRankResolvent"]
)
def test_weights_saved_by_an_earlier_release_load_and_its_seeds_give_the_same_head(name):
    """The file holds the first release's `Head(2, 4)` from seed 0, with its scores of `x`."""
    saved = load_file(Path(__file__).with_name("saved_heads.safetensors"))
    weights = {key.removeprefix(f"{name}/"): value for key, value in saved.items() if key.startswith(f"{name}/")}
    torch.manual_seed(0)
    seeded, loaded = (getattr(resolvent, name)(2, 4) for _ in range(2))
    loaded.load_state_dict(weights)
    torch.testing.assert_close(dict(seeded.state_dict()), weights)
    torch.testing.assert_close(loaded(saved["x"], saved["mask"]), saved[f"scores/{name}"])
