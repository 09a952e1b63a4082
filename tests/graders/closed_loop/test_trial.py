import json
import re
import time

import numpy as np
import pytest
import torch
from torch import nn

import daedalus
from daedalus import TaskError, UsageError
from tests.graders.closed_loop.toys import backwards, pick, picks, true_cost, with_outcome


def trial(task, arms=None, episodes=60, **options):
    return daedalus.trial(task, arms, episodes, **{"jobs": 1, "progress": False} | options)


def test_the_figures_are_those_of_the_same_seeds_played_by_hand():
    ends = np.array([np.random.default_rng(seed).normal(size=(9, 2))[1:] for seed in range(60)])
    plain, best = ends.sum(2)[np.arange(60), ends[..., 0].argmin(1)], ends.sum(2).min(1)
    result = trial(pick, {"true": true_cost, "backwards": backwards, "same": daedalus.Reranker()})
    cost, success = result.arms["true"].cost, result.arms["true"].success
    assert (cost.before.value, cost.after.value) == pytest.approx((plain.mean(), best.mean()))
    assert 0 < cost.gain.low < cost.gain.value == pytest.approx((plain - best).mean())
    assert success.gain.value == pytest.approx((best < -1.5).mean() - (plain < -1.5).mean())
    assert result.arms["backwards"].cost.gain.high < 0
    assert result.arms["same"].success.gain.low < result.arms["same"].success.gain.value == 0
    assert result.plain["cost"] == cost.before
    assert result.warnings == []


def test_a_batched_task_gives_what_single_episodes_do():
    assert trial(picks, {"true": true_cost}, 120) == trial(pick, {"true": true_cost}, 120)

    def episodes(numbers, reranker):
        outcome = picks(numbers, reranker)
        return [{"cost": cost} for cost in outcome["cost"]]

    assert trial(episodes).plain["cost"] == trial(pick).plain["cost"]


def test_progress_counts_seeds_and_arms(capsys):
    trial(pick, {"true": true_cost}, progress=True)
    assert "playing 120 episodes, of 60 seeds in 2 arms" in capsys.readouterr().err


def test_several_arms_widen_the_intervals_of_gains_alone():
    one, four = (trial(pick, dict.fromkeys(names, true_cost)).arms["a"].cost for names in ("a", "abcd"))
    assert four.gain.low < one.gain.low - 0.03
    assert four.after == one.after


@pytest.mark.parametrize("measure", ["cost", "success"])
def test_one_measure_is_enough(measure):
    arm = trial(with_outcome(lambda outcome: {measure: outcome[measure], "note": "x"}), {"true": true_cost}).arms[
        "true"
    ]
    assert list(arm.measures) == [measure]


def test_the_episodes_that_it_asks_for_settle_an_open_comparison():
    def noisy(seed, reranker):
        cost = pick(seed, reranker)["cost"]
        return {"cost": cost + 6 * np.sin(1e4 * cost)}

    opened = trial(noisy, {"true": true_cost}, 50).arms["true"].cost
    assert opened.gain.low < 0 < opened.gain.high
    error = (opened.gain.high - opened.gain.low) / 4.02
    assert opened.episodes_to_settle == pytest.approx(50 * (2.8 * error / opened.gain.value) ** 2, rel=0.25)
    assert trial(noisy, {"true": true_cost}, 1500).arms["true"].cost.episodes_to_settle is None


class Scores(nn.Module):
    def forward(self, x, mask):
        assert x.shape == (1, 8, 5)  # two columns, one feature, the base cost and its rank
        return -x[..., 2] - x[..., 3]


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
def test_a_graded_ranker_and_a_true_model_can_be_arms(convert):
    def task(seed, reranker):
        ends = convert(np.random.default_rng(seed).normal(size=(8, 2)))
        costs = reranker.costs(0 * ends, ends[:, 0], features=ends[:, 1:], realised=lambda: ends)
        assert (type(costs), costs.dtype) == (type(ends), ends.dtype)
        return {"cost": ends[costs.argmin()].sum()}

    arms = trial(task, {"module": Scores(), "model": lambda predicted, base, realised: realised().sum(1).tolist()}).arms
    assert arms["module"].cost == arms["model"].cost
    assert arms["module"].cost.gain.low > 0


@pytest.mark.parametrize(
    ("task", "arms", "sign"),
    [
        (lambda seed, reranker: pick(None, reranker), {"true": true_cost}, "seed 0 started differently"),
        (lambda seed, reranker: pick(None, reranker), {}, "seed 0 ended differently"),
        (lambda seed, reranker: pick(7, reranker), {"true": true_cost}, "the same start and the same outcome"),
    ],
)
def test_a_task_that_ignores_its_seed_is_noticed(task, arms, sign):
    (warning,) = trial(task, arms).warnings
    assert sign in warning


def swallows(seed, reranker):
    try:
        reranker.observe([np.nan, 0])
    except Exception:
        return pick(seed, reranker)


def hangs(seed, reranker):
    while True:
        try:
            time.sleep(1)
        except Exception:
            continue


def costs_of(*shapes):
    def task(seed, reranker):
        for shape in shapes:
            reranker.costs(np.zeros(shape), np.zeros(8))
        return {"cost": 0, "success": True}

    return task


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda seed, reranker: 1 / 0, r"test_trial.py.*ZeroDivisionError"),
        (lambda seed, reranker: exit(3), "SystemExit"),
        (hangs, r"seems to hang.*in hangs"),
        (with_outcome(lambda outcome: outcome | {"cost": np.nan}), 'NaN as "cost"'),
        (with_outcome(lambda outcome: outcome | {"success": 0.5}), "must be true or false"),
        (with_outcome(lambda outcome: outcome | {"cost": "3"}), 'are needed for "cost"'),
        (with_outcome(lambda outcome: outcome | {"cost": [1, 2]}), 'one "cost" for each episode'),
        (with_outcome(lambda outcome: {"cost": 1}), "returned cost, but cost and success on seed 0"),
        (with_outcome(lambda outcome: None), "must return a dict"),
        (costs_of((8, 2), (8, 3)), "3 columns, after states with 2"),
        (costs_of((8, 3)), "3 columns, but had 2 on seed 0"),
        (costs_of((7, 2)), r"not \[7, 2\] and \[8\]"),
        (lambda seed, reranker: reranker.observe(np.zeros((3, 2))), r"a state \[D\], not \[3, 2\]"),
        (swallows, "NaN or infinity in column 0"),
    ],
)
def test_a_failed_episode_stops_the_trial_with_its_seed_and_cause(fault, cause):
    with pytest.raises(TaskError, match=f"(?s)seed 7, with the plain planner.*{cause}"):
        trial(
            lambda seed, reranker: (fault if seed == 7 else pick)(seed, reranker), timeout=1 if fault is hangs else None
        )


def test_a_fault_in_a_batch_names_the_seed_that_has_it():
    def episodes(seeds, reranker):
        return {"cost": np.where(np.array(seeds) == 57, np.inf, picks(seeds, reranker)["cost"])}

    with pytest.raises(TaskError, match=r"seed 57,.*inf"):
        trial(episodes)


@pytest.mark.parametrize("episodes", [5, 1000])
def test_a_task_that_never_calls_costs_is_stopped_early(episodes):
    played = []
    with pytest.raises(TaskError, match=r"seed \d+.*never called reranker.costs"):
        trial(lambda seed, reranker: played.append(seed) or {"cost": seed}, {"true": true_cost}, episodes)
    assert len(played) <= 50


def test_a_few_episodes_may_start_at_their_goal():
    result = trial(lambda seed, reranker: pick(seed, reranker) if seed % 10 else {"cost": 0, "success": True})
    assert result.warnings == ["6 episodes, such as that of seed 0, never called reranker.costs."]


@pytest.mark.parametrize(
    ("arm", "cause"),
    [(lambda predicted, base: base * np.nan, "NaN"), (lambda predicted, base: predicted, r"\[8\], not \[8, 2\]")],
)
def test_a_faulty_arm_is_named(arm, cause):
    with pytest.raises(TaskError, match=f"seed 0, with mine.*{cause}"):
        trial(pick, {"mine": arm})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"episodes": 1}, "episodes must be"),
        ({"episodes": 10**9}, "to 1,000,000"),
        ({"jobs": 0}, "jobs must be"),
        ({"seed": -1}, "seed must be"),
        ({"timeout": 0}, "timeout must be"),
        ({"arms": [true_cost]}, "by name"),
        ({"arms": {"mine": 3}}, "'mine' has the type int"),
        ({"arms": {"mine": lambda predicted: 0}}, r"function of \(predicted, base_costs\)"),
        ({"arms": {"mine": "nowhere.safetensors"}}, "cannot be loaded"),
        ({"task": lambda seed: 0}, r"\(seed, reranker\)"),
        ({"task": "nowhere.py"}, "cannot be read"),
        ({"task": json}, "defines neither"),
    ],
)
def test_a_wrong_call_is_refused(arguments, cause):
    with pytest.raises(UsageError, match=cause):
        trial(**{"task": pick} | arguments)


def test_an_arms_name_stays_text_in_every_form(tmp_path):
    name = "<b>a|b</b> 5% $x_1^ \\input{y} \x1b[2J\n$"
    result = trial(pick, {name: true_cost})
    gain = result.arms[name].cost.gain
    assert f"{gain.value:+.3f} ({gain.low:+.3f} to {gain.high:+.3f})" in str(result)
    assert "\x1b" not in str(result) + result.to_markdown() + result.to_latex()
    assert "<b>" not in result._repr_html_()
    assert [len(re.findall(r"(?<!\\)\|", row)) for row in result.to_markdown().splitlines()] == [6] * 4
    assert r"5\% \$x\_1\textasciicircum{} \textbackslash{}input\{y\}" in result.to_latex()
    assert f"${gain.value:+.3f}$ $[{gain.low:+.3f}, {gain.high:+.3f}]$" in result.to_latex()
    assert json.loads(result.to_json())["arms"][name]["cost"]["gain"] == gain.model_dump()
    drawn = result.plot(tmp_path / "gains.png").axes[0].lines[0].get_xdata()
    assert list(drawn) == [gain.low, gain.high]
    assert (tmp_path / "gains.png").read_bytes().startswith(b"\x89PNG")
