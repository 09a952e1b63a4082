"""The decisions, on scripted runs; and then on real ones."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from beds.bed import Recipe
from resolvent import Pointwise
from resolvent.convergence import Check, Progress, Schedule, held_back, most_steps, settle
from resolvent.errors import UsageError
from resolvent.training import train, train_seeds

RECIPE = Recipe(steps=400, batch=32, learning_rate=0.03, learning_rates=(1e-4, 0.1))
USUAL = Schedule(400, 0.03)


def run(*fits):
    return SimpleNamespace(progress=Progress(*(Check(fit, fit) for fit in fits)))


def settled_by(outcome, first=USUAL, seeds=4):
    """`outcome(seed, schedule)` scripts each run. Returns the result, and the runs that were asked for."""
    asked = []

    def run_all(wanted):
        asked.extend(wanted)
        return [outcome(*each) for each in wanted]

    return settle(RECIPE, first, [outcome(seed, first) for seed in range(seeds)], run_all), asked


@pytest.mark.parametrize("fits", [(0.3, 0.8, 0.97), (0.3, 0.3, 0.305)], ids=["near the best", "flat"])
def test_a_converged_ranker_costs_no_further_run(fits):
    settled, asked = settled_by(lambda seed, schedule: run(*fits))
    assert (settled.schedule, settled.capped, asked) == (USUAL, False, [])


def test_a_fixed_rule_whose_temperature_is_still_learning_costs_no_further_run():
    rule = SimpleNamespace(progress=Progress(Check(0.1, 0.5), Check(0.3, 0.5), Check(0.5, 0.5)))
    assert settled_by(lambda seed, schedule: rule)[1] == []


@pytest.mark.parametrize(
    ("usual", "seeds"),
    [
        pytest.param(lambda seed: run(0.4, 0.7, 0.74), 4, id="still improving"),
        pytest.param(lambda seed: run(0.3, 0.3, 0.3) if seed == 2 else run(0.9, 0.97, 0.97), 4, id="one seed stuck"),
        pytest.param(lambda seed: run(0.5, 0.3, 0.3), 1, id="lost ground"),
    ],
)
def test_an_unsettled_ranker_is_trained_longer_on_all_the_episodes(usual, seeds):
    settled, asked = settled_by(
        lambda seed, schedule: usual(seed) if schedule.steps == 400 else run(0.7, 0.97, 0.98), seeds=seeds
    )
    assert (settled.schedule, settled.capped) == (Schedule(1600, 0.01), False)
    assert asked[-seeds:] == [(seed, settled.schedule) for seed in range(seeds)]


def test_a_ranker_that_never_converges_stops_at_the_cap_and_says_so():
    def improving(seed, schedule):
        final = np.log(schedule.steps) / 10
        return run(0, final - 0.1, final)

    settled, asked = settled_by(improving)
    assert settled.capped
    assert settled.schedule.steps == max(schedule.steps for _, schedule in asked) == most_steps(RECIPE) == 4000


def test_a_rate_that_is_far_too_low_is_left_for_the_recipes():
    def outcome(seed, schedule):
        return run(0.7, 0.97, 0.98) if schedule.learning_rate > 0.01 else run(0, 0.05, 0.1)

    assert settled_by(outcome, Schedule(400, 1e-4))[0].schedule.learning_rate == RECIPE.learning_rate


@pytest.mark.parametrize("breaks", [lambda seed, schedule: schedule.steps > 400, lambda seed, schedule: seed == 3])
def test_the_usual_runs_are_kept_if_a_longer_one_diverges(breaks):
    def outcome(seed, schedule):
        if schedule.steps == 400:
            return run(0.4, 0.7, 0.74)
        return None if breaks(seed, schedule) else run(0.7, 0.97, 0.98)

    settled, _ = settled_by(outcome)
    assert (settled.schedule, len(settled.runs)) == (USUAL, 4)


@given(st.lists(st.integers(0, 12), min_size=2, max_size=200))
def test_whole_groups_are_held_back_and_some_episodes_are_left(group):
    group = np.array(group)
    held = held_back(len(group), group)
    assert 0 < held.sum() <= len(group) / 2
    if len(set(group)) > 1:
        assert not set(group[held]) & set(group[~held])


def episodes(count, seed=0):
    return torch.randn(count, 4, 3, generator=torch.Generator().manual_seed(seed))


def built(seed, width=16):
    torch.manual_seed(seed)
    return Pointwise(3, width)


def test_a_ranker_that_needs_longer_gets_it_and_is_then_one_plain_run():
    features = episodes(1024)
    values, recipe = (3 * features.prod(2)).softmax(1), replace(RECIPE, steps=30)
    modules = {5: built(5), 6: built(6)}
    schedule = train_seeds(modules, features.numpy(), values.numpy(), objective="hit", recipe=recipe).schedule
    assert schedule.steps > recipe.steps

    plain = built(6)
    options = {"steps": schedule.steps, "learning_rate": schedule.learning_rate, "batch": recipe.batch, "seed": 6}
    train(plain, list(plain.parameters()), features, values, **options)
    torch.testing.assert_close(modules[6].state_dict(), plain.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("repeats", [1, 8])
def test_noise_that_can_only_be_memorised_is_not_trained_on_for_longer(repeats):
    """With `repeats`, each episode has copies all over the log, so only whole groups can show the overfitting."""
    count = 96
    winners = torch.randint(4, (count,), generator=torch.Generator().manual_seed(1))
    group = torch.arange(count).repeat(repeats)
    module, recipe = built(0, 64), replace(RECIPE, steps=100)
    features, values = episodes(count)[group], torch.eye(4)[winners][group]
    losses = train(module, list(module.parameters()), features, values, recipe=recipe, group=group)
    assert len(losses) == recipe.steps
    if repeats > 1:
        module = built(0, 64)
        assert len(train(module, list(module.parameters()), features, values, recipe=recipe)) > recipe.steps


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = built(0)
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x, mask):
        self.calls = self.calls + 1
        return self.inner(nn.functional.dropout(x, 0.01, self.training), mask)


def test_every_run_starts_from_the_first_buffers_and_the_seed_decides_dropout():
    features, mask = episodes(1024), torch.arange(4) < 2 + torch.arange(1024)[:, None] % 3
    values = features.prod(2).masked_fill(~mask, torch.nan)
    first, second = Counting(), Counting()
    for module in (first, second):
        options = {"objective": "cost", "recipe": replace(RECIPE, steps=20)}
        losses = train(module, list(module.parameters()), features, values, mask, **options)
        torch.rand(1)
    assert second.calls == len(losses) > 20
    assert not second.training
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("sign", "options", "cause"),
    [(1, {"steps": 9}, "recipe sets steps"), (-1, {}, "objective"), (1, {"group": np.arange(3)}, "names 3 episodes")],
)
def test_arguments_that_contradict_a_recipe_are_refused(sign, options, cause):
    with pytest.raises(UsageError, match=cause):
        train(lambda x: x[..., 0], [], episodes(8), sign * torch.ones(8, 4), recipe=RECIPE, **options)
