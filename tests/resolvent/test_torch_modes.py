import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import resolvent
from tests.resolvent.support import RANKERS, Draw, assert_near, build

every_ranker = pytest.mark.parametrize("name", RANKERS)


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.operations.append(operation)
        return operation(*args, **kwargs or {})


def scores_and_gradients(ranker, x, mask, forward):
    scores = forward(x, mask)
    parameters = list(ranker.parameters())
    gradients = torch.autograd.grad(scores[mask].square().sum(), parameters) if parameters else [scores[mask]]
    return scores, torch.cat([gradient.flatten() for gradient in gradients])


def assert_same_as_eager(ranker, forward, draw, size):
    x, mask = draw.normal(3, size, 2), draw.mask(3, size)
    found, expected = scores_and_gradients(ranker, x, mask, forward), scores_and_gradients(ranker, x, mask, ranker)
    for pair in zip(found, expected, strict=True):
        assert_near(*pair)


@every_ranker
def test_a_trace_reads_no_value_and_agrees_with_the_fast_paths(name, device):
    ranker, traces = build(name).to(device), []

    def recorded(x, mask):
        with Recorder() as recorder:
            scores = ranker(x, mask)
        traces.append(recorder.operations)
        return scores

    for seed in (0, 1):
        assert_same_as_eager(ranker, recorded, Draw(device, torch.float32, seed), 150)
    assert traces[0] == traces[1]
    assert torch.ops.aten._local_scalar_dense.default not in traces[0]


def test_a_bad_gain_that_a_trace_cannot_refuse_gives_nan():
    x = torch.ones(3, 2)
    with Recorder():
        assert resolvent.signed_resolvent(x, x, x, torch.tensor(1.5)).isnan().all()


@every_ranker
def test_a_ranker_compiles_to_one_graph(name, device):
    torch.compiler.reset()
    ranker = build(name).to(device)
    compiled = torch.compile(ranker, fullgraph=True, backend="aot_eager")
    assert_same_as_eager(ranker, compiled, Draw(device, torch.float32), 120)


def test_the_functions_compile_to_one_graph(device):
    attention = resolvent.ReversalAttention(4, 2, kappa=1.1, learned=True).to(device)

    def everything(x, gain, mask):
        A = resolvent.signed_coupling(x, x, 0.5, mask, causal=True)
        reads = (resolvent.signed_resolvent, resolvent.stochastic_resolvent, resolvent.low_rank_resolvent)
        return [
            *(read(x, x, x, gain, mask) for read in reads),
            resolvent.neumann_resolvent(A, x, 2, mask),
            resolvent.causal_resolvent(A, x, mask),
            resolvent.linear_equivariant_resolvent(x[..., 0], 0.1, 0.1, gain, mask),
            resolvent.bounded_loss(x[..., 0], x[..., 1], x[..., 2] > 0, mask),
            attention.reversal.project(A, mask),
            *attention(x, mask),
        ]

    draw = Draw(device, torch.float32)
    inputs = draw.normal(2, 6, 4), torch.tensor(0.5, device=device), draw.mask(2, 6)
    compiled = torch.compile(everything, fullgraph=True, backend="aot_eager")
    for pair in zip(compiled(*inputs), everything(*inputs), strict=True):
        assert_near(*pair)


@torch.no_grad()
def test_the_default_compiler_keeps_the_low_rank_heads_scores(device):
    torch.compiler.reset()
    head, draw = build("low_rank_resolvent").to(device), Draw(device, torch.float32)
    x, mask = draw.normal(3, 20, 2), draw.mask(3, 20)
    assert_near(torch.compile(head, fullgraph=True)(x, mask), head(x, mask))


@every_ranker
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_costs_a_ranker_no_precision(name, dtype, device):
    ranker = build(name).to(device)
    assert_same_as_eager(ranker, torch.autocast(device.type, dtype)(ranker), Draw(device, torch.float32), 150)


@pytest.mark.parametrize(
    "read", [resolvent.signed_resolvent, resolvent.stochastic_resolvent, resolvent.low_rank_resolvent]
)
def test_autocast_costs_a_read_no_precision(read, device):
    x = Draw(device, torch.float32).normal(2, 150, 4, scale=300)
    with torch.autocast(device.type, torch.float16):
        result = read(x, x, x, 0.5)
    assert torch.equal(result, read(x, x, x, 0.5))


@every_ranker
def test_a_ranker_follows_its_input_to_another_device(name):
    x, mask = torch.zeros(3, 150, 2, device="meta"), torch.zeros(3, 150, dtype=torch.bool, device="meta")
    assert build(name).to("meta")(x, mask).is_meta


@pytest.mark.parametrize("name", ["resolvent", "low_rank_resolvent"])
def test_a_head_works_under_vmap(name, device):
    head, x = build(name).to(device), Draw(device, torch.float32).normal(2, 2, 140, 2)
    assert_near(torch.vmap(head)(x).flatten(0, 1), head(x.flatten(0, 1)))


def output_of(program):
    root = Path(resolvent.__file__).parent.parent
    command = [sys.executable, "-c", program]
    return subprocess.run(command, capture_output=True, text=True, check=True, cwd=root, timeout=60).stdout.split()


def test_importing_and_using_the_library_loads_nothing_slow_beyond_torch():
    program = """
import sys, torch
before = set(sys.modules)
import resolvent
resolvent.Resolvent(2)(torch.ones(30, 200, 2)).sum().backward()
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names - {"torch"})
print("torch._dynamo" in sys.modules)
"""
    assert output_of(program) == ["resolvent", "False"]


def test_lu_of_large_sets_finishes_and_is_right_after_the_thread_count_is_set():
    program = """
import torch, resolvent
torch.manual_seed(0)
torch.set_num_threads(2)
q, k, v = 30 * torch.randn(3, 3, 150, 8, dtype=torch.float64)
P = resolvent.softmax_coupling(q, k)
dense = 0.01 * P @ resolvent.dense_resolvent(0.99 * P, v)
print(torch.allclose(resolvent.stochastic_resolvent(q, k, v, 0.99), dense))
"""
    assert output_of(program) == ["True"]
