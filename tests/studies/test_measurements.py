"""The pieces that the studies' figures rest on, each against another way of working it out."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from beds.cache import Cache
from beds.chain import Chain
from beds.shift import Shift
from beds.torus import Torus
from graders.limits import LIMITS
from graders.statistics.baselines import Baselines
from resolvent import DeepSets
from studies.episodes import Source
from studies.lab import Lab
from studies.objectives.outcomes import valued
from studies.sizes import flops, parameters, widest
from studies.symmetry import QUICK, lazy_walk
from studies.symmetry.reversal_models import Arm, classified
from studies.symmetry.reversal_tasks import TASKS
from studies.trials import Picks, judged, ratio


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path)


@pytest.mark.parametrize("bed", [Shift(), Torus(), Chain()], ids=lambda bed: bed.name)
def test_drawn_outcomes_average_to_the_beds_own_posterior(bed, cache):
    drawn = valued(bed, 40, 1000, np.random.default_rng(0), cache)
    own = bed.draw_training(40, np.random.default_rng(0), cache)
    np.testing.assert_array_equal(drawn["features"], own.features)
    assert np.sqrt(np.square(drawn[bed.objective] - own.expected).mean()) < 0.025


@pytest.mark.parametrize("bed", [Shift(), Chain()], ids=lambda bed: bed.name)
def test_picks_are_scored_as_a_verdict_scores_them(bed, cache):
    exam = Source(bed, 500).exam(cache)
    scores = exam.expected + np.random.default_rng(0).normal(0, 0.1, (2, *exam.expected.shape))
    picks, verdict = Picks.of(*(judged(bed, exam, seed) for seed in scores)), Baselines(bed, exam, LIMITS).score(scores)
    ours = picks.closure.mean, picks.ns.mean, picks.regret.mean(), picks.floor_regret.mean()
    assert ours == pytest.approx((verdict.closure, verdict.ns, verdict.regret, verdict.floor_regret), abs=1e-5)


def test_a_ratios_error_is_its_spread_over_repeats():
    rng = np.random.default_rng(0)
    below = rng.exponential(size=(400, 500))
    found = list(map(ratio, 0.7 * below + rng.normal(0, 0.2, below.shape), below))
    assert np.mean([each.error for each in found]) == pytest.approx(np.std([each.mean for each in found]), rel=0.1)


def test_shuffled_labels_keep_how_often_each_rank_wins_and_random_ones_do_not(cache):
    source = Source(Shift(sigma=0.1), 0)
    real, shuffled, random = (
        source.training(2000, each, cache).expected for each in ("realised", "shuffled", "random")
    )
    assert (real != shuffled).any()
    np.testing.assert_array_equal(real.sum(0), shuffled.sum(0))
    assert random.mean(0) == pytest.approx(0.25, abs=0.04)


def test_sizes():
    assert flops(lambda: torch.ones(3, 5) @ torch.ones(5, 7)) == 2 * 3 * 5 * 7 + 3 * 5 + 5 * 7
    head = widest(partial(DeepSets, 2), 5000)
    assert parameters(head()) <= 5000 < parameters(head(width=head.keywords["width"] + 4))


@pytest.mark.parametrize("name", TASKS)
def test_reversal_keeps_every_label_except_on_the_control(name):
    task = TASKS[name]
    x, labels = task.draw(4000, torch.Generator().manual_seed(0))
    assert labels.mean() == pytest.approx(0.5, abs=0.04)
    assert (task.label(task.reverse(x)) == labels).float().mean() == pytest.approx(
        0.5 if name == "control" else 1, abs=0.03 if name == "control" else 1e-3
    )


def test_the_lazy_walk_is_a_markov_matrix():
    walk = lazy_walk(1.3)
    assert walk.min() >= 0
    assert walk.sum(1) == pytest.approx(1)


def test_a_stacked_model_learns_and_does_so_as_it_would_alone(tmp_path):
    size = replace(QUICK, heads=1, width=32, steps=200, batch=128, learning_rate=1e-2, examples=(8192,), seeds=1)
    alone = classified((TASKS["sequence"], Arm(), size), Lab(tmp_path))
    stacked = classified((TASKS["sequence"], Arm(), replace(size, examples=(64, 8192))), Lab(tmp_path))
    assert alone["correct"].mean() > 0.62
    assert stacked["loss"][1] == pytest.approx(alone["loss"][0], abs=0.01)
