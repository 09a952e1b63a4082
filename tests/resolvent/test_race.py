from functools import partial

import numpy as np
import pytest
import torch
from scipy import stats

from benchmarks.race import LEADS, measure, torus
from resolvent import race as races
from resolvent.race import bernstein_race, budget_race, race

each_race = pytest.mark.parametrize(
    "runner", [race, bernstein_race, partial(budget_race, budget=600)], ids=["race", "bernstein", "budget"]
)


class Linear:
    """Success is margin + gradient · noise > 0, so the chances are known. It keeps what it was asked."""

    def __init__(self, episodes=200, candidates=6, dimensions=5):
        generator = torch.Generator().manual_seed(1234)
        self.margin = torch.randn(episodes, candidates, generator=generator)
        self.gradient = torch.randn(episodes, candidates, dimensions, generator=generator)
        self.chances = torch.special.ndtr(self.margin / self.gradient.norm(dim=-1))
        self.asked = []

    def __call__(self, episode, candidate, noise):
        self.asked.append((episode, candidate, noise))
        return self.margin[episode, candidate] + (self.gradient[episode, candidate] * noise).sum(1) > 0

    def loss(self, raced):
        return (self.chances.amax(1) - self.chances.gather(1, raced.pick[:, None])[:, 0]).mean()

    def counts(self):
        counts = torch.zeros_like(self.margin, dtype=torch.long)
        for episode, candidate, _ in self.asked:
            counts.index_put_((episode, candidate), torch.tensor(1), accumulate=True)
        return counts


@each_race
def test_the_count_is_what_the_rollout_function_saw(runner):
    problem = Linear()
    raced = runner(problem, problem.margin, problem.gradient)
    assert torch.equal(raced.rollouts, problem.counts())
    assert 0 < raced.rollouts.float().mean() < 128


@each_race
@pytest.mark.parametrize("told", [1, 0], ids=["linearised", "not linearised"])
def test_the_pick_is_nearly_the_best(runner, told):
    problem = Linear()
    assert problem.loss(runner(problem, told * problem.margin, told * problem.gradient)) < 0.012


@each_race
def test_rollouts_overrule_a_linearisation_that_points_the_wrong_way(runner):
    problem = Linear()
    assert problem.loss(runner(problem, -problem.margin, problem.gradient.flip(-1))) < 0.025


@pytest.mark.parametrize("usual", [0.05, 0.5, 0.95])
def test_it_races_a_black_box_with_randomness_of_its_own(usual):
    generator = torch.Generator().manual_seed(0)
    chances = (torch.randn(400, 8, generator=generator) + torch.tensor(usual).logit()).sigmoid()

    def rollout(episode, candidate, noise):
        return torch.rand(len(episode), generator=generator).numpy() < chances[episode, candidate].numpy()

    raced = race(rollout, torch.zeros(400, 8), torch.zeros(400, 8, 1))
    assert (chances.amax(1) - chances.gather(1, raced.pick[:, None])[:, 0]).mean() < 0.008
    assert raced.rollouts.float().mean() < 128


@each_race
def test_the_noise_is_standard_normal(runner):
    problem = Linear(episodes=1500, candidates=2)
    problem.gradient[:] = problem.gradient[0, 0]
    runner(problem, 0 * problem.margin, problem.gradient)
    episode, _, noise = map(torch.cat, zip(*problem.asked, strict=True))
    firsts = noise[np.unique(episode, return_index=True)[1]]
    assert len(firsts) == 1500
    assert min(stats.kstest(column, "norm").pvalue for column in firsts.T) > 1e-3
    assert firsts.T.cov().numpy() == pytest.approx(np.eye(5), abs=0.12)


def test_the_noise_is_spread_evenly_along_the_gradient():
    problem = Linear(episodes=50)
    raced = race(problem, 0 * problem.margin, problem.gradient, most=4)
    episode, candidate, noise = problem.asked[0]
    along = (torch.nn.functional.normalize(problem.gradient[episode, candidate], dim=1) * noise).sum(1)
    assert (raced.rollouts == 4).all()
    assert ((4 * torch.special.ndtr(along)).long().view(-1, 4).sort().values == torch.arange(4)).all()


@each_race
def test_a_masked_candidate_is_never_rolled_out_or_picked(runner):
    problem = Linear()
    mask = problem.chances < problem.chances.amax(1, keepdim=True)
    mask[0] = torch.arange(6) == 3
    margin = problem.margin.masked_fill(~mask, torch.nan)
    raced = runner(problem, margin, problem.gradient.masked_fill(~mask[..., None], torch.inf), mask)
    assert mask.gather(1, raced.pick[:, None]).all()
    assert not problem.counts()[~mask].any()
    assert not raced.chances[~mask].any()
    assert not raced.rollouts[0].any()


@each_race
@pytest.mark.parametrize(("episodes", "candidates"), [(0, 3), (2, 1)])
def test_with_no_choice_to_make_nothing_is_rolled_out(runner, episodes, candidates):
    problem = Linear(episodes, candidates)
    assert runner(problem, problem.margin, problem.gradient).pick.tolist() == [0] * episodes
    assert not problem.asked


@pytest.mark.parametrize("budget", [0, 1, 5, 17, 100, 656])
@pytest.mark.parametrize("candidates", [2, 7, 33])
def test_the_budget_is_never_passed(budget, candidates):
    problem = Linear(10, candidates)
    budget_race(problem, problem.margin, problem.gradient, budget=budget)
    spent = problem.counts().sum(1)
    assert (spent <= budget).all()
    assert (spent >= budget - 2).all()


@pytest.mark.parametrize("runner", [race, bernstein_race])
def test_no_candidate_gets_more_than_the_most(runner):
    problem = Linear()
    assert runner(problem, problem.margin, problem.gradient, most=21, slack=0).rollouts.max() == 21


def test_a_higher_price_buys_fewer_rollouts():
    problem = Linear()
    cheap, dear = (race(problem, problem.margin, problem.gradient, price=price) for price in (1e-7, 1e-4))
    assert cheap.rollouts.sum() > 1.5 * dear.rollouts.sum()


def test_a_large_round_is_split_without_changing_the_result(monkeypatch):
    whole, split = Linear(20), Linear(20)
    expected = race(whole, whole.margin, whole.gradient)
    monkeypatch.setattr(races, "ROWS_PER_CALL", 7)
    assert torch.equal(race(split, split.margin, split.gradient).chances, expected.chances)
    assert max(len(episode) for episode, _, _ in split.asked) == 7


@each_race
def test_the_seed_alone_decides_the_noise(runner):
    problem, state = Linear(20), torch.get_rng_state()
    first, again, other = (runner(problem, problem.margin, problem.gradient, seed=seed).chances for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"margin": torch.zeros(3)}, r"margin must be \[N, K\]"),
        ({"gradient": torch.zeros(2, 3)}, r"gradient \[N, K, D\]"),
        ({"margin": torch.full((2, 3), torch.nan)}, "not finite"),
        ({"mask": torch.zeros(2, 3, dtype=torch.bool)}, "no real candidate"),
        ({"rollout": lambda episode, candidate, noise: noise[:, 0]}, "one boolean for each"),
        ({"rollout": lambda episode, candidate, noise: noise > 0}, "one boolean for each"),
        ({"price": -1}, "price must be"),
        ({"most": 0}, "most must be"),
    ],
)
def test_bad_input_is_refused_with_its_cause(change, cause):
    problem = Linear(2, 3)
    with pytest.raises(ValueError, match=cause):
        race(**{"rollout": problem, "margin": problem.margin, "gradient": problem.gradient} | change)


def test_on_the_torus_it_keeps_up_with_the_full_rollout_on_far_fewer_calls():
    rng = np.random.default_rng(7)
    losses, _, savings = np.transpose([measure(race, torus(lead, 1500, rng), rng) for lead in LEADS])
    assert losses.max() < 0.01
    assert savings.min() > 6
    assert stats.gmean(savings) > 12
