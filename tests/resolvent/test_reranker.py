import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from resolvent import Reranker, load
from resolvent.errors import UsageError
from resolvent.reranker import FORMAT_KEY, ValueReranker
from resolvent.value import Value

# Two members, which say x - 1 and 3 (x - 1). Their mean plus their standard deviation is the larger of the two.
VALUE = Value(torch.tensor([1.0, 0.0]), ((torch.tensor([[[1.0], [0]], [[3.0], [0]]]), torch.zeros(2, 1, 1)),))
PREDICTED, BASE, COSTS = [[0, 5], [1, 6], [2, 7]], [10, 20, 30], [8, 20, 36]


@pytest.fixture
def reranker(tmp_path):
    ValueReranker(VALUE, 2.0, ["x", "y"]).save(tmp_path / "saved")
    return load(tmp_path / "saved")


@pytest.mark.parametrize(
    "convert",
    [
        lambda values: np.array(values, np.float64),
        lambda values: np.array(values, np.float16),
        lambda values: np.broadcast_to(np.float32(values), (4, *np.shape(values))),
        lambda values: np.array(values[::-1], float)[::-1],
        lambda values: torch.tensor(values, dtype=torch.bfloat16),
        lambda values: torch.tensor(values, dtype=torch.float64, requires_grad=True),
    ],
)
def test_it_adds_its_weighted_value_and_answers_in_kind(reranker, convert):
    base = convert(BASE)
    with torch.autocast("cpu"):
        costs = reranker.costs(convert(PREDICTED), base)
    assert (type(costs), costs.dtype, costs.shape) == (type(base), base.dtype, base.shape)
    np.testing.assert_allclose(costs.tolist(), convert(COSTS).tolist(), rtol=1e-6)
    assert base.tolist() == convert(BASE).tolist()


def test_whole_numbers_give_fractional_costs(reranker):
    assert reranker.costs([[1.25, 0]], np.array([1])).tolist() == pytest.approx([2.5])


def test_it_follows_the_planners_device(reranker):
    assert reranker.costs(torch.empty(3, 2, device="meta"), torch.empty(3, device="meta")).device.type == "meta"
    assert reranker.costs(np.array(PREDICTED), torch.tensor(BASE)).tolist() == pytest.approx(COSTS)


def test_a_diverged_rollout_costs_infinity(reranker):
    predicted = np.array([[np.nan, 0], [-np.inf, 0], [1, 0], [1, 0]])
    assert reranker.costs(predicted, np.array([0, 0, np.nan, 4])).tolist() == [np.inf, np.inf, np.inf, 4]


def test_other_columns_are_refused(reranker):
    with pytest.raises(UsageError, match=r"\[K, 2\].*not \[3, 4\] and \[3\]"):
        reranker.costs(np.zeros((3, 4)), np.zeros(3))


def test_a_planner_needs_no_other_package_of_ours(reranker, tmp_path):
    code = (
        "import sys, resolvent; print(resolvent.load(sys.argv[1]).feature_names, {'beds', 'graders'} & {*sys.modules})"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path / "saved"], text=True)
    assert printed == "['x', 'y'] set()\n"


@pytest.mark.parametrize(
    ("tensors", "fields", "cause"),
    [
        ({}, {"version": 2}, "format is 2, not 1. Upgrade"),
        ({}, {"kind": "forest"}, "'forest', is unknown"),
        ({}, {"feature_names": ["x"]}, "a name for each"),
        ({}, {"weight": float("nan")}, "finite weight"),
        ({"centre": torch.zeros(3)}, {}, "do not fit together"),
        ({"centre": torch.full((2,), torch.nan)}, {}, "not finite"),
        ({"layers.1.bias": torch.zeros(1)}, {}, "lacks 'layers.1.weight'"),
    ],
)
def test_a_damaged_file_is_refused_with_its_cause(tensors, fields, cause, tmp_path):
    header = {"version": 1, "kind": "value", "weight": 1, "feature_names": ["x", "y"]} | fields
    save_file(VALUE.tensors() | tensors, tmp_path / "file", {FORMAT_KEY: json.dumps(header)})
    with pytest.raises(UsageError, match=cause):
        load(tmp_path / "file")


def test_no_other_kind_of_file_is_loaded(tmp_path):
    (tmp_path / "pickle").write_bytes(pickle.dumps(Reranker()))
    save_file({"weight": torch.zeros(1)}, tmp_path / "weights")
    for name in ("pickle", "weights", "missing", "."):
        with pytest.raises(UsageError, match="cannot be loaded as a reranker"):
            load(tmp_path / name)
