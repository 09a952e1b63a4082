"""Inputs, and slow plain versions of the operators in float64, that the tests share."""

import pytest
import torch
from hypothesis import settings
from hypothesis import strategies as st

import resolvent

SIZES = (1, 2, 5, 63, 1030)
DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
every_size = pytest.mark.parametrize("size", SIZES)
every_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=lambda dtype: str(dtype).removeprefix("torch."))

seeds = st.integers(0, 2**31)
gains = st.floats(0, 0.99)


def examples(count):
    return settings(max_examples=count, derandomize=True, deadline=None, database=None)


HEADS = {
    "pointwise": lambda: resolvent.Pointwise(2),
    "deepsets": lambda: resolvent.DeepSets(2),
    "set_transformer": lambda: resolvent.SetTransformer(2),
    "one_hop": lambda: resolvent.OneHop(2),
    "neumann": lambda: resolvent.Neumann(2),
    "resolvent": lambda: resolvent.Resolvent(2),
    "signed_resolvent": lambda: resolvent.Resolvent(2, coupling="signed"),
    "low_rank_resolvent": lambda: resolvent.LowRankResolvent(2),
    "bounded_operator": lambda: resolvent.BoundedOperator(2),
}
RULES = {
    "distance": lambda: resolvent.Distance(2),
    "hull_angle": lambda: resolvent.HullAngle(2),
    "shift_vote": lambda: resolvent.ShiftVote(2, 1.5),
    "lin1": lambda: resolvent.Lin1(2, 1.0, distance_column=0, log_spread_column=1),
}
RANKERS = HEADS | RULES


def build(name, seed=0):
    """The named ranker, with no layer left at zero."""
    torch.manual_seed(seed)
    ranker = RANKERS[name]()
    if isinstance(ranker, resolvent.BoundedOperator):
        torch.nn.init.normal_(ranker.up.weight)
    return ranker


class Draw:
    """Seeded inputs, the same on every device."""

    def __init__(self, device, dtype=torch.float64, seed=0):
        self.device, self.dtype, self.generator = device, dtype, torch.Generator().manual_seed(seed)

    def normal(self, *shape, scale=1.0):
        return (scale * torch.randn(shape, generator=self.generator, dtype=torch.float64)).to(self.device, self.dtype)

    def largest(self, *shape):
        """Either sign, at the largest size that the dtype holds."""
        return self.normal(*shape).sign() * torch.finfo(self.dtype).max

    def mask(self, episodes, size):
        """Holes anywhere. The first episode has one candidate, and none is empty."""
        luck = torch.rand(episodes, size, generator=self.generator)
        mask = luck < 0.7
        mask[0] = False
        return (mask | (luck == luck.amin(1, keepdim=True))).to(self.device)

    def order(self, size):
        return torch.randperm(size, generator=self.generator).to(self.device)


def assert_near(actual, expected, tolerance=None):
    """Within `tolerance` of the largest expected value. The default suits the precision that `actual` has."""
    if tolerance is None:
        tolerance = 1e-10 if actual.dtype == torch.float64 else 5e-5
    expected = expected.detach().double()
    scale = expected.nan_to_num(0, 0, 0).abs().max().item()
    torch.testing.assert_close(actual.double(), expected, rtol=0, atol=tolerance * scale)


def identity(like):
    return torch.eye(like.shape[-2], dtype=torch.float64, device=like.device)


def plain_signed_coupling(q, k, rho, causal=False):
    products = q.double() @ k.double().mT * (1 - identity(q))
    products = products.tril() if causal else products
    return rho * products / (products.abs().sum(-1, keepdim=True) + 1e-3)


def plain_softmax(q, k, allowed=None):
    logits = q.double() @ k.double().mT / q.shape[-1] ** 0.5
    return (logits if allowed is None else logits.masked_fill(allowed == 0, -torch.inf)).softmax(-1)


def plain_solve(A, v):
    return torch.stack([torch.linalg.solve(identity(v) - a, b.double()) for a, b in zip(A, v, strict=True)])


def plain_signed(q, k, v, rho, causal=False):
    return plain_solve(plain_signed_coupling(q, k, rho, causal), v)


def plain_stochastic(q, k, v, gain, causal=False):
    P = plain_softmax(q, k, torch.ones_like(identity(q)).tril() if causal else None)
    return (1 - gain) * P @ plain_solve(gain * P, v)


def plain_low_rank(q, k, v, gain):
    return plain_solve(gain * q.double().softmax(-1) @ k.double().mT.softmax(-1), v)
