import json
from itertools import combinations

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.metrics import ndcg_score
from typer.testing import CliRunner

from daedalus import UsageError, evaluate, read_log
from resolvent.objectives.base import picked
from service.cli import app


@pytest.fixture(scope="module")
def arrays():
    rng = np.random.default_rng(0)
    features, base = rng.normal(size=(100, 7, 2)), rng.normal(size=(100, 7))
    cost = base + features[..., 0] + rng.normal(size=base.shape)
    return {
        "features": features,
        "base_scores": base,
        "cost": cost,
        "mask": np.arange(7) < rng.integers(3, 8, (100, 1)),
    }


@pytest.mark.parametrize("depth", [1, 3, 10])
def test_ndcg_is_scikit_learns_with_ties_and_padding(depth, arrays):
    relevance, scores = np.random.default_rng(1).integers(0, 4, (2, 100, 7))
    relevance[:, 0] += 1
    mask = arrays["mask"]
    report = evaluate({"relevance": relevance, "mask": mask}, scores, ndcg_at=depth)
    theirs = [ndcg_score([2 ** y[m] - 1], [s[m]], k=depth) for y, s, m in zip(relevance, scores, mask, strict=True)]
    assert report.rankers["ranker"].ndcg.value == pytest.approx(np.mean(theirs))
    assert "relevance of the pick" in str(report)
    assert "cost" not in str(report)


def test_the_figures_are_those_of_counting_by_hand(arrays):
    log = read_log({name: each for name, each in arrays.items() if name != "mask"})
    scores, base = -(log.base_scores + log.features[..., 0]), -log.base_scores
    report = evaluate(log, {"tied": scores.round(), "good": scores}, top_k=3)

    def gain(scores, some):
        return (
            picked(scores[:, some], log.values[:, some], None) - picked(base[:, some], log.values[:, some], None)
        ).mean()

    tied, good = report.rankers.values()
    assert tied.gain.value == pytest.approx(gain(scores.round(), slice(None)))
    among_four = [gain(scores.round(), list(some)) for some in combinations(range(7), 4)]
    assert tied.gain_by_candidates[4].value == pytest.approx(np.mean(among_four))
    assert good.top_k.value == pytest.approx(np.take_along_axis(arrays["cost"], (-scores).argsort(1)[:, :3], 1).mean())
    assert good.gain.low > 0
    assert good.gain.value == pytest.approx(report.base.score.value - good.score.value)
    assert report.between("tied", "good").value == pytest.approx(tied.gain.value - good.gain.value)


def test_every_kind_of_ranker_gives_the_same(arrays):
    log, module = read_log(arrays).test, torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(2, 1)).double()
    model = Ridge().fit(log.features[log.mask], log.values[log.mask])
    module[1].weight.data[:] = torch.tensor(model.coef_)
    scores = np.where(log.mask, log.features @ model.coef_, np.nan)
    rankers = {
        "array": scores,
        "tensor": torch.tensor(scores, requires_grad=True),
        "rows": scores[log.mask],
        "ragged": [each[real] for each, real in zip(scores, log.mask, strict=True)],
        "function": lambda x, mask: x @ model.coef_,
        "no mask": lambda x: x @ model.coef_ + 1 / x.all(),  # which would divide by 0 on padding
        "module": module,
        "model": model,
    }
    first, *others = evaluate(log, rankers).rankers.values()
    assert others == [first] * 7
    assert module[0].training


@pytest.mark.parametrize(
    ("ranker", "says"),
    [
        (np.ones((3, 7)), r"Give \[100, 7\]"),
        (np.full((100, 7), np.nan), "NaN"),
        ("net", "no scores"),
        (np.sum, "shape"),
    ],
)
def test_wrong_scores_are_refused(ranker, says, arrays):
    with pytest.raises(UsageError, match=says):
        evaluate(arrays, ranker)


def test_the_command_gives_what_python_does(arrays, tmp_path):
    named = arrays | {"a": -arrays["features"][..., 0], "b": arrays["features"][..., 1]}
    np.savez(tmp_path / "log.npz", miss=named.pop("cost"), **named)
    words = ["evaluate", str(tmp_path / "log.npz"), "--scores", "a,b", "--column", "cost=miss", "--json"]
    ended = CliRunner().invoke(app, [*words, "--plot", str(tmp_path / "gains.svg")], catch_exceptions=False)
    test = read_log(arrays).test
    assert json.loads(ended.stdout) == json.loads(evaluate(test, {k: named[k][test.rows] for k in "ab"}).to_json())
    assert "<svg" in (tmp_path / "gains.svg").read_text()
