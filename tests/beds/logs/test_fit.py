import json
import subprocess
import sys

import lightgbm
import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import daedalus
from beds.learning import fit as fitting
from beds.learning.boosting import QUIET, TREES, as_arrays, for_choosing
from resolvent import endpoint_costs
from service.cli import app


@pytest.fixture(scope="module", autouse=True)
def one_fold():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fitting, "CROSS_VALIDATED", 0)
        yield


@pytest.fixture(scope="module")
def log():
    """The best candidate is the one nearest its set's mean, which no candidate's own features show."""
    rng = np.random.default_rng(0)
    own = rng.normal(size=(500, 8, 2))
    cost = np.abs(own - own.mean(1, keepdims=True))[..., 0] + 0.1 * rng.normal(size=(500, 8))
    features = 1000 * (own + 5 * rng.normal(size=(500, 1, 2)))
    return daedalus.read_log({"features": features, "cost": cost, "base_scores": cost + rng.normal(size=cost.shape)})


@pytest.fixture(scope="module")
def reranker(log):
    return daedalus.fit(log.train)


def test_it_uses_the_set_where_that_matters(log, reranker):
    rows = log.train.with_base().features.reshape(-1, 4)
    trees = lightgbm.train(QUIET, lightgbm.Dataset(rows, log.train.values.ravel()), 30)
    theirs = trees.predict(log.test.with_base().features.reshape(-1, 4), num_threads=1)
    report = daedalus.evaluate(log.test, {"ours": reranker, "trees": theirs})
    assert report.rankers["ours"].gain.low > 0
    assert report.between("ours", "trees").low > 0
    assert reranker.validation.between("set trees", "trees").low > 0


def test_trees_as_arrays_score_as_lightgbm_does():
    rng = np.random.default_rng(0)
    x = (1e4 + rng.normal(size=(200, 10, 4)) / 100).astype(np.float32)  # thresholds fall between neighbouring floats
    rows = x.reshape(-1, 4)
    booster = lightgbm.train(TREES | QUIET, lightgbm.Dataset(rows, np.sin(300 * rows.astype(float)).prod(1)), 20)
    trees = as_arrays([each["tree_structure"] for each in booster.dump_model()["tree_info"]], slope=0)
    np.testing.assert_allclose(trees(x, np.ones((200, 10), bool)).ravel(), booster.predict(rows), atol=1e-6)


def test_it_loads_without_the_libraries_that_fitted_it(log, reranker, tmp_path):
    reranker.save(tmp_path / "reranker.safetensors")
    features, base = log.test.features[0], log.test.base_scores[0]
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['lightgbm', 'sklearn', 'scipy', 'pydantic', 'pyarrow']))\n"
        "import daedalus, numpy as np\n"
        f"print(daedalus.load(sys.argv[1]).costs(np.array({features.tolist()}), np.array({base.tolist()})).tolist())"
    )
    ended = subprocess.run([sys.executable, "-c", code, tmp_path / "reranker.safetensors"], capture_output=True)
    assert json.loads(ended.stdout or "null") == reranker.costs(features, base).tolist(), ended.stderr


def test_a_planner_gets_its_own_costs_in_the_rerankers_order(log, reranker):
    features, base = torch.tensor(log.test.features[:3]), torch.tensor(log.test.base_scores[:3])
    costs = reranker.costs(features, base)
    assert torch.equal(costs.sort().values, base.sort().values)
    np.testing.assert_array_equal(costs.argsort(), (-reranker.scores(features, base)).argsort())
    features[0, 0] = torch.nan
    spoilt = reranker.costs(features, base)[0]
    assert spoilt.tolist() == [torch.inf, *reranker.costs(features[0, 1:], base[0, 1:]).tolist()]
    with pytest.raises(daedalus.UsageError, match="takes 2 features"):
        reranker.costs(features[..., :1], base)


def test_the_command_saves_a_reranker_for_endpoints(endpoints, tmp_path):
    arrays = endpoints(200, share=0)
    arrays["realised"] = arrays["predicted"] + 1
    np.savez(tmp_path / "log.npz", **arrays)
    words = ["fit", str(tmp_path / "log.npz"), "--save", str(tmp_path / "mine.safetensors"), "--json"]
    figures = json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout)["rankers"]["fitted"]
    assert figures["gain"]["low"] > 0
    test = daedalus.read_log(arrays).test
    predicted, goal = (torch.tensor(arrays[name][test.rows]) for name in ("predicted", "goal"))
    costs = endpoint_costs(daedalus.load(tmp_path / "mine.safetensors"), predicted, goal)
    assert daedalus.evaluate(test, -costs).rankers["ranker"].score.value == pytest.approx(figures["score"]["value"])


def test_the_same_seed_gives_the_same_file_and_leaves_torchs_generator_alone(log):
    before = torch.get_rng_state()
    with torch.no_grad():
        assert daedalus.fit(log[:30], seed=3).to_bytes() == daedalus.fit(log[:30], seed=3).to_bytes()
    assert torch.equal(before, torch.get_rng_state())
    with pytest.raises(daedalus.BadLog, match="at least 20"):
        daedalus.fit(log[:19])


def test_models_are_chosen_on_whole_penalties_and_on_clipped_crashes():
    rng = np.random.default_rng(0)
    x, values, mask = rng.normal(size=(200, 8, 2)), rng.normal(size=(200, 8)), np.ones((200, 8), bool)
    x[0, 0, -2], values[0, 0] = -9, -100  # a crash that the planner picks
    x[1, 0, -2], values[1, 0] = 9, -1e6  # a penalty that it avoids
    judged = for_choosing(x, values, mask)
    assert judged[0, 0] > -20
    assert judged[1, 0] == pytest.approx(-1e6, rel=1e-3)
