import numpy as np
import pytest

import daedalus
from daedalus import TaskError, UsageError
from graders.closed_loop.learning.rounds import WeightSearch
from service.cli.template.task import episode as cart
from tests.graders.closed_loop.toys import pick, picks, true_cost, with_outcome


def improve(task, episodes=200, test_episodes=200, **options):
    return daedalus.improve(task, episodes, test_episodes, jobs=1, progress=False, **options)


def test_it_learns_most_of_what_the_true_cost_gains_within_its_budget_and_tests_on_new_seeds(tmp_path):
    played = []
    result = improve(lambda seed, reranker: played.append(seed) or pick(seed, reranker), feature_names=["x", "y"])
    assert result.improved
    assert len(played) - 2 * 200 == result.episodes <= 200
    assert not set(played[: result.episodes]) & set(played[result.episodes :])
    assert min(played) > 10**6  # nor does a later trial meet them
    result.reranker.save(tmp_path / "saved")
    assert daedalus.load(tmp_path / "saved").feature_names == ["x", "y"]
    arms = daedalus.trial(pick, {"saved": tmp_path / "saved", "true": true_cost}, 400, jobs=1).arms
    assert arms["saved"].cost.gain.value > 0.8 * arms["true"].cost.gain.value


class InOtherUnits:
    def __init__(self, reranker):
        self.reranker = reranker

    def observe(self, state, cost_so_far):
        self.reranker.observe(state * [1e6, 1e-6, 1] + [1e7, 0, 0], 1e-8 * cost_so_far)

    def costs(self, predicted, base_costs, realised):
        return self.reranker.costs(predicted * [1e6, 1e-6, 1] + [1e7, 0, 0], 1e9 * base_costs)


def test_running_costs_are_learned_alike_in_any_units():
    def rescaled(seed, reranker):
        outcome = cart(seed, InOtherUnits(reranker))
        return outcome | {"cost": 1e-8 * outcome["cost"]}

    usual, other = (improve(task, 150, 60) for task in (cart, rescaled))
    assert usual.improved
    assert other.improved
    assert 1e8 * other.cost.gain.value == pytest.approx(usual.cost.gain.value, rel=0.15)


def test_success_alone_is_enough_and_episodes_may_differ_in_length():
    def task(seed, reranker):
        if seed % 11 == 0:
            return {"success": True}
        for _ in range(seed % 3):
            reranker.observe(np.zeros(2))
        return {"success": pick(seed, reranker)["success"]}

    result = improve(task, 400, 400)
    assert result.improved
    assert result.cost is None


def test_a_batched_task_with_hundreds_of_columns_is_learned():
    mixing = np.random.default_rng(0).normal(size=(2, 400))

    def episodes(seeds, reranker):
        class Latent:
            def observe(self, state):
                reranker.observe(np.tanh(state @ mixing / 2))

            def costs(self, predicted, base_costs):
                return reranker.costs(np.tanh(predicted @ mixing / 2), base_costs)

        return picks(seeds, Latent())

    assert improve(episodes).improved


@pytest.mark.parametrize(
    "outcome",
    [
        lambda end: {"cost": end[0], "success": end[0] < -1},  # the planner is right already
        lambda end: {"cost": np.sin(1e5 * end[1])},  # nothing can be learned
        lambda end: {"cost": 0.0, "success": False},
    ],
)
def test_with_nothing_to_gain_the_reranker_changes_nothing(outcome, tmp_path):
    def task(seed, reranker):
        ends = np.random.default_rng(seed).normal(size=(8, 2))
        reranker.observe(np.zeros(2))
        reranker.observe(end := ends[reranker.costs(ends, ends[:, 0]).argmin()])
        return outcome(end)

    result = improve(task, 60, 60)
    assert not result.improved
    assert "NOT IMPROVED" in str(result)
    result.reranker.save(tmp_path / "saved")
    base = np.arange(3.0)
    assert daedalus.load(tmp_path / "saved").costs(np.ones((3, 2)), base) is base


def test_a_gain_in_cost_that_surely_harms_success_is_not_returned():
    def task(seed, reranker):
        outcome = pick(seed, reranker)
        is_test = seed >= 2**30
        return outcome | {"success": outcome["success"] != is_test}

    result = improve(task, 200, 400)
    assert result.cost.gain.low > 0 > result.success.gain.high
    assert not result.improved
    assert type(result.reranker) is daedalus.Reranker


def test_the_weight_climbs_to_the_best_rung_though_it_starts_far_off():
    search = WeightSearch()
    for _ in range(4):
        search.update({rung: np.full(5, abs(rung + 4.0)) for rung in search.rungs()})
    assert search.best == -4


def test_the_weight_recovers_from_an_early_value_that_did_great_harm():
    search = WeightSearch()
    search.update({rung: np.full(5, 100.0 * rung) for rung in search.rungs()})
    for _ in range(3):
        search.update({rung: np.full(5, -0.1 * rung) for rung in search.rungs()})
    assert search.best >= 3


def test_what_cannot_be_learned_from_is_refused_at_once():
    def blind(seed, reranker):
        return {"cost": reranker.costs(np.eye(2), np.ones(2))[0]}

    with pytest.raises(TaskError, match=r"never called reranker\.observe"):
        improve(blind)
    with pytest.raises(UsageError, match="from 20"):
        improve(pick, 19)
    with pytest.raises(UsageError, match="2 columns"):
        improve(pick, feature_names=["x"])
    with pytest.raises(TaskError, match="NaN"):
        improve(with_outcome(lambda outcome: {"cost": np.nan}))
