"""A tape gives the same bits as the function that it was recorded from, or it is not used."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from resolvent.convergence import Schedule
from resolvent.descent import Descent
from resolvent.tape import Taped, recording
from sandbox.audit import read_graph
from sandbox.inside.interpreter import Program, load_stored
from sandbox.inside.scorer import scorer_for
from sandbox.messages import Model
from tests.sandbox.test_sealing import HONEST

# These read a value in Python or C++, select by one, or find a spectrum.
UNREPEATABLE = {"neighbours", "other linear algebra", "boolean indexing", "off the diagonal"}


def batches(count, shape=(4, 3)):
    return torch.randn(count, *shape, generator=torch.Generator().manual_seed(1))


@pytest.mark.parametrize("name", [name for name in HONEST if name != "a buffer that is replaced"])
def test_training_and_scoring_from_a_tape_change_no_bit(seal, name):
    sealed = seal(HONEST[name], padded="mask" in name)
    graph, features = read_graph(sealed.graph), batches(96, (5, 3))
    mask = torch.arange(5) < 1 + torch.arange(96)[:, None] % 5 if "mask" in name else None
    steps = []

    def train(taped):
        program, stored = Program(graph, graph.train, fast=True), load_stored(graph, sealed.tensors[0])

        def speed_up(step):
            steps.append(Taped(step, stored) if taped else step)
            return steps[-1]

        options = {"objective": "cost", "batch": 16, "weight_decay": 0.1, "emphasis": 1}
        descent = Descent(features=features, values=features[..., 0], mask=mask, speed_up=speed_up, **options)
        parameters = [tensor for tensor in stored if tensor.requires_grad]
        torch.manual_seed(0)
        descent.run(lambda x, mask=None: program(stored, x, mask)[0], parameters, Schedule(7, 0.01), seed=0)
        return stored

    trained = train(taped=False)
    torch.testing.assert_close(train(taped=True), trained, rtol=0, atol=0)
    scorer = scorer_for(Model(sealed.graph, b"", 16), trained, features, mask)
    for rows in torch.arange(96).split(16):
        inputs, program = (features[rows], None if mask is None else mask[rows]), Program(graph, graph.eval, fast=True)
        torch.manual_seed(1)
        with torch.no_grad():
            expected = program([tensor.clone() for tensor in trained], *inputs)[0]
        torch.manual_seed(1)
        assert torch.equal(scorer(*inputs), expected.double())
    if name not in UNREPEATABLE:
        assert steps[-1].tape
        assert scorer.taped.tape


def writes_over_a_constant(x):
    total = torch.ones(4, 3)
    total[1:] += x[:-1]
    return total


def writes_to_a_copy(x):
    copy = x.clone()
    copy[0] = 0
    return copy + x


def writes_to_the_original_of_a_copy(x):
    original = 2 * x
    copy = original.clone()
    original += 1
    return copy * original


def transposes_in_place(x):
    doubled = 2 * x
    return doubled.sum(0) + doubled.t_().sum(1)


@pytest.mark.parametrize(
    "function", [writes_over_a_constant, writes_to_a_copy, writes_to_the_original_of_a_copy, transposes_in_place]
)
def test_writes_in_place_are_repeated(function):
    taped = Taped(lambda x: [function(x)], [])
    for x in batches(6):
        assert torch.equal(taped(x)[0], function(x))
    assert taped.tape


@given(arrays("float32", (4, 3), elements=st.floats(width=32)), arrays(bool, (4, 1)))
def test_masked_rows_are_zeroed_whatever_they_hold(values, real):
    taped, x, mask = Taped(lambda x, mask: [x.where(mask, 0)], []), torch.tensor(values), torch.tensor(real)
    for ordinary in batches(3):
        taped(ordinary, torch.ones(4, 1, dtype=torch.bool))
    assert taped.tape
    assert torch.equal(taped(x, mask)[0].view(torch.int32), x.where(mask, 0).view(torch.int32))


@pytest.mark.parametrize("function", [lambda x: x * x.max().item(), lambda x: x[x > 0], lambda x: x * x.tolist()[0][0]])
def test_a_function_that_follows_its_values_is_called_every_time(function):
    taped = Taped(lambda x: [function(x)], [])
    for x in batches(6):
        assert torch.equal(taped(x)[0], function(x))
    assert not taped.tape


def masks_by_bytes(x):
    return x.where(x[:, :1].byte(), 0)


def selects_into_a_tensor(x):
    return torch.ops.aten.index.Tensor_out(x[:, 0], [x[:, 0] < 2], out=x.new_ones(4)).sum()


def compares_singular_values(x):
    return (x[0, 0] - 1) * torch.linalg.svdvals(torch.arange(144.0).view(12, 12).square().sin() + x[0, 0])


def compares_eigenvalues(x):
    return (x[0, 0] - 1) * torch.linalg.eigvalsh(torch.arange(144.0).view(12, 12).square().sin() + x[0, 0])


def takes_a_loss(x):
    return (x[0, 0] - 1) * torch.nn.functional.binary_cross_entropy(x.sigmoid(), torch.eye(4, 3))


def normalises_a_transposed_batch(x):
    transposed = (x * torch.arange(12.0).view(4, 3).square())[..., None].permute(2, 1, 0)
    return torch.nn.functional.batch_norm(transposed, None, None, training=True).where(x[0, 0] > 1, 0)


@pytest.mark.filterwarnings("ignore:where received a uint8", "ignore:An output with one or more elements was resized")
@pytest.mark.parametrize(
    "function",
    [
        masks_by_bytes,
        selects_into_a_tensor,
        compares_singular_values,
        compares_eigenvalues,
        takes_a_loss,
        normalises_a_transposed_batch,
    ],
)
def test_a_difference_cannot_hide_until_after_the_check(function):
    taped = Taped(lambda x: [function(x)], [])
    for value in (1.0, 1.0, 1.0, 2.0, 3.0):  # at 1, each function hides its difference
        x = torch.full((4, 3), value)
        assert torch.equal(taped(x)[0], function(x))


def test_state_that_gathers_gradients_from_call_to_call_is_left_to_the_function():
    weight, total = torch.ones(3, requires_grad=True), torch.zeros(3)
    taped = Taped(lambda x: list(torch.autograd.grad((total.add_(weight) * x).sum(), weight)), [total])
    found = [taped(torch.full((3,), value))[0].tolist() for value in (0.0, 0.0, 0.0, 1.0, 1.0)]
    assert found[3:] == [[4, 4, 4], [5, 5, 5]]


@pytest.mark.parametrize("loss", ["mse_loss", "huber_loss", "smooth_l1_loss"])
def test_a_loss_is_repeated_without_a_warning_that_would_fill_the_log(loss, capfd):
    function = getattr(torch.nn.functional, loss)
    taped = Taped(lambda x: [function(x, x.sin())], [])
    for x in batches(6):
        assert torch.equal(taped(x)[0], function(x, x.sin()))
    assert taped.tape
    assert not capfd.readouterr().err


@pytest.mark.parametrize("declared", [True, False])
def test_each_call_changes_the_state_once(declared):
    count = torch.zeros(())
    taped = Taped(lambda x: [x + count.add_(1)], [count] if declared else [])
    for x in batches(6):
        taped(x)
    assert (count, bool(taped.tape)) == (6, declared)


def test_an_error_is_raised_from_a_tape_too():
    taped = Taped(lambda x: [torch.linalg.inv(x)], [])
    for x in batches(4, (3, 3)):
        taped(x)
    assert taped.tape
    with pytest.raises(torch.linalg.LinAlgError):
        taped(torch.zeros(3, 3))


def test_a_function_with_large_results_is_not_held_in_memory(monkeypatch):
    monkeypatch.setattr(recording, "MAX_BYTES", 100)
    taped = Taped(lambda x: [x.exp().sin().cos()], [])
    for x in batches(4):
        assert torch.equal(taped(x)[0], x.exp().sin().cos())
    assert not taped.tape
