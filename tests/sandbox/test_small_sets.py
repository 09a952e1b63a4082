"""The faster operations for small sets agree with torch's, in value, gradient and layout."""

from operator import attrgetter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sandbox.inside.small_sets import FASTER, SMALL, for_small_sets

ATTENTION, SOLVE = "scaled_dot_product_attention.default", "linalg_solve.default"
SIZES = st.integers(1, SMALL)


def assert_agrees(op, tensors, *others, **options):
    own = attrgetter(op)(torch.ops.aten)
    tensors = [tensor.requires_grad_() for tensor in tensors]
    assert FASTER[op](*tensors, *others, **options) is not None
    found, expected = (call(*tensors, *others, **options) for call in (for_small_sets(op, own), own))
    torch.testing.assert_close(found, expected, check_stride=True)
    direction = torch.randn_like(expected)
    gradients = (torch.autograd.grad(result, tensors, direction) for result in (found, expected))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


@given(SIZES, SIZES, SIZES, st.sampled_from([None, "bool", "bias"]), st.sampled_from([None, 0.3]), st.booleans())
def test_attention(queries, keys, heads, masked, scale, transposed):
    torch.manual_seed(0)
    tensors = [torch.randn(3, count, heads, 4).transpose(1, 2) for count in (queries, keys, keys)]
    visible = torch.rand(3, 1, queries, keys) < 0.6  # some queries see no key
    mask = {None: None, "bool": visible, "bias": torch.randn(visible.shape).where(visible, -torch.inf)}[masked]
    assert_agrees(ATTENTION, [each if transposed else each.contiguous() for each in tensors], mask, scale=scale)


@given(SIZES, st.integers(2 * SMALL, 40))
def test_solve(size, columns):
    torch.manual_seed(0)
    matrix = torch.eye(size) - 0.9 * torch.randn(3, size, size).softmax(-1)
    assert_agrees(SOLVE, [matrix, 0.1 * torch.randn(3, size, columns)])


@given(SIZES, SIZES)
def test_softmax(rows, columns):
    torch.manual_seed(0)
    assert_agrees("softmax.int", [torch.randn(3, rows, columns)], -1)


def test_a_singular_matrix_is_still_refused():
    solve = for_small_sets(SOLVE, torch.linalg.solve)
    solve(torch.eye(2).repeat(3, 1, 1), torch.ones(3, 2, 8))
    with pytest.raises(torch.linalg.LinAlgError):
        solve(torch.zeros(3, 2, 2), torch.ones(3, 2, 8))


@pytest.mark.parametrize("options", [(None, 0.5), (None, 0.0, True)], ids=["dropout", "causal"])
def test_other_kinds_of_attention_are_left_to_torch(options):
    own, tensors = torch.nn.functional.scaled_dot_product_attention, torch.randn(3, 2, 2, 4, 4)
    results = []
    for call in (own, for_small_sets(ATTENTION, own)):
        torch.manual_seed(0)
        results.append(call(*tensors, *options))
    assert torch.equal(*results)
