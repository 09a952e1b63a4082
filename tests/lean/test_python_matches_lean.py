"""The library gives the values of the definitions that the theorems are about. lean/check.sh keeps them current."""

import json
from fractions import Fraction
from pathlib import Path

import pytest
import torch

import resolvent

CASES = json.loads(Path(__file__).with_name("values.json").read_text(encoding="utf-8"))


def on_one_column(read):
    return lambda v, **others: read(v=v[:, None], **others)[:, 0]


def stochastic_resolvent(weights, **others):
    # Lean has no exponential, so it gives weights. With these q and k, qkᵀ/√d is their logarithm.
    identity = torch.eye(len(weights), dtype=weights.dtype)
    return resolvent.stochastic_resolvent(weights.log() * len(weights) ** 0.5, identity, **others)


def low_rank_resolvent(listens, gathers, **others):
    return resolvent.low_rank_resolvent(listens.log(), gathers.log().T, **others)


FUNCTIONS = {
    "signed_coupling": resolvent.signed_coupling,
    "neumann_resolvent": resolvent.neumann_resolvent,
    "signed_resolvent": on_one_column(resolvent.signed_resolvent),
    "stochastic_resolvent": on_one_column(stochastic_resolvent),
    "low_rank_resolvent": on_one_column(low_rank_resolvent),
    "linear_equivariant_resolvent": resolvent.linear_equivariant_resolvent,
    "within_reach": resolvent.within_reach,
    "commutator": lambda kappa, P: resolvent.WeightedReversal(kappa).commutator(P),
    "project": lambda kappa, P: resolvent.WeightedReversal(kappa).project(P),
}


def decode(value):
    """A string is a fraction, and a list is a tensor."""
    if isinstance(value, list):
        return torch.stack([as_tensor(decode(item)) for item in value])
    return float(Fraction(value)) if isinstance(value, str) else value


def as_tensor(value):
    return torch.as_tensor(value, dtype=torch.float64 if isinstance(value, float) else None)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["call"])
def test_python_gives_the_value_that_lean_computes(case):
    inputs = {name: decode(value) for name, value in case["inputs"].items()}
    torch.testing.assert_close(FUNCTIONS[case["call"]](**inputs), decode(case["value"]), rtol=1e-12, atol=1e-13)


def test_every_function_has_values():
    assert {case["call"] for case in CASES} == set(FUNCTIONS)
