import math

import pytest
import torch
from torch.profiler import ProfilerActivity, profile

import resolvent
from resolvent import linear, solver
from tests.resolvent import support
from tests.resolvent.support import Draw, assert_near

READS = {
    "signed": (resolvent.signed_resolvent, support.plain_signed),
    "stochastic": (resolvent.stochastic_resolvent, support.plain_stochastic),
}
every_read = pytest.mark.parametrize("name", READS)


@pytest.fixture(params=["one_chunk", "many_chunks"])
def small_sets_take_the_fast_path(request, monkeypatch):
    monkeypatch.setattr(solver, "FEWEST_CANDIDATES", 1)
    monkeypatch.setattr(solver, "FEWEST_ENTRIES", 1)
    if request.param == "many_chunks":
        monkeypatch.setattr(solver, "episodes_per_chunk", lambda *_: 2)


@pytest.fixture(params=["iteration", "lu"])
def either_method(request, monkeypatch):
    if request.param == "iteration":
        monkeypatch.setattr(linear, "SMALLEST_TO_ITERATE", 1)
        monkeypatch.setattr(linear, "products_per_factoring", lambda *_: 1000)


def operands(draw, episodes, size, scale=1.0):
    shape = (episodes, size, 8)
    return [x.requires_grad_() for x in (draw.normal(*shape, scale=scale), draw.normal(*shape), draw.normal(*shape))]


def operations(work):
    with profile(activities=[ProfilerActivity.CPU], record_shapes=True) as recorded:
        work()
    return recorded.events()


@every_read
@pytest.mark.parametrize("gain", [0.0, 0.1, 0.5, 0.9, 0.99])
@pytest.mark.parametrize("scale", [0.1, 1, 4, 30])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float64, 1e-12)])
def test_values_and_gradients_match_the_dense_solve(name, gain, scale, dtype, tolerance, device):
    draw = Draw(device, dtype)
    inputs = [*operands(draw, 2, 150, scale), torch.tensor(gain, dtype=dtype, device=device, requires_grad=True)]
    fast, dense = READS[name][0](*inputs), READS[name][1](*inputs[:3], inputs[3].double())
    rounding = 4 * torch.finfo(dtype).eps * max(1, scale) / (1 - gain)  # logits are rounded too, and grow with scale
    assert_near(fast, dense, max(tolerance, rounding))
    upstream = draw.normal(*fast.shape)
    for found, expected in zip(*(torch.autograd.grad(x, inputs, upstream) for x in (fast, dense)), strict=True):
        assert_near(found, expected, 20 * max(tolerance, rounding))


@pytest.mark.parametrize("tolerance", [1e-2, 1e-5, 1e-9])
@pytest.mark.parametrize("stochastic", [True, False])
@pytest.mark.parametrize("adjoint", [True, False])
def test_iteration_meets_its_tolerance_where_nothing_mixes(tolerance, stochastic, adjoint, device, monkeypatch):
    """Two groups that never meet make the second eigenvalue 1, which is where the tail's bound is tight."""
    monkeypatch.setattr(linear, "products_per_factoring", lambda *_: 1000)
    draw = Draw(device)
    W = torch.block_diag(draw.normal(20, 20).softmax(-1), draw.normal(20, 20).softmax(-1))[None]
    b = draw.normal(1, 40, 2) + torch.arange(40, device=device)[:, None] - 20
    x = linear.iterate(W, 0.9, b, tolerance, stochastic=stochastic, adjoint=adjoint)
    exact = support.plain_solve(0.9 * (W.mT if adjoint else W), b)
    error, size = ((y.abs().sum(1) if adjoint else y.abs()).max() for y in (x - exact, exact))
    assert tolerance / 1000 < error / size <= tolerance


def test_a_small_episode_beside_a_large_one_meets_the_tolerance_too(device):
    draw = Draw(device, torch.float32)
    q, k, v = (x.detach() for x in operands(draw, 2, 200))
    q[0], v[0] = 0, 1e6
    assert_near(resolvent.stochastic_resolvent(q, k, v, 0.5)[1], support.plain_stochastic(q, k, v, 0.5)[1], 1e-5)


@pytest.mark.parametrize(
    ("gain", "scale", "factors"), [(0.5, 1, False), (0.9, 1, False), (0.1, 50, False), (0.99, 50, True)]
)
def test_lu_is_used_only_where_iteration_is_slow(gain, scale, factors):
    q, k, v = operands(Draw("cpu", torch.float32), 1, 600, scale)
    events = operations(lambda: resolvent.stochastic_resolvent(q, k, v, gain).sum().backward())
    assert sum(event.name == "aten::linalg_lu_factor_ex" for event in events) == factors


@pytest.mark.parametrize("name", ["resolvent", "signed_resolvent", "neumann", "low_rank_resolvent"])
def test_no_pass_holds_every_episodes_matrix(name):
    episodes, size, saved = 8, 600, {}
    head, x = support.build(name), Draw("cpu", torch.float32).normal(episodes, size, 2)

    def save(tensor):
        saved[tensor.data_ptr()] = tensor.numel()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(save, lambda tensor: tensor):
        head(x)
    assert sum(saved.values()) < episodes * size**2 / 2
    events = operations(lambda: head(x).sum().backward())
    shapes = [shape for event in events for shape in event.input_shapes if all(isinstance(n, int) for n in shape)]
    assert max(map(math.prod, shapes)) < episodes * size**2 / 2


@every_read
@pytest.mark.usefixtures("small_sets_take_the_fast_path", "either_method")
def test_implicit_first_and_second_derivatives_match_finite_differences(name, device):
    draw = Draw(device)
    inputs = [*operands(draw, 3, 5), torch.tensor(0.6, dtype=torch.float64, device=device, requires_grad=True)]
    mask = draw.mask(3, 5)
    for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
        assert check(lambda *x: READS[name][0](*x, mask), inputs, fast_mode=True)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.usefixtures("small_sets_take_the_fast_path")
def test_one_tensor_may_be_query_key_and_value(causal, device):
    x = Draw(device).normal(3, 5, 2).requires_grad_()
    for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
        assert check(lambda x: resolvent.stochastic_resolvent(x, x, x, 0.5, causal=causal), [x], fast_mode=True)


@every_read
def test_nan_in_one_episode_stays_in_that_episode(name, device):
    q, k, v = (x.detach() for x in operands(Draw(device, torch.float32), 3, 150))
    q[0, 0] = math.nan
    result = READS[name][0](q, k, v, 0.5)
    assert result[0].isnan().any()
    assert_near(result[1:], READS[name][1](q[1:], k[1:], v[1:], 0.5))
