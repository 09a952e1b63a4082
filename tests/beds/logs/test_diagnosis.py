import numpy as np
import pytest

from beds.diagnosis import diagnose
from beds.dial import Dial, Problems
from beds.dial import world as dial_world
from beds.shift import Shift
from benchmarks.diagnosis import NO_GAIN, REAL_GAIN, diagnosis_rates


def shift_log(share, episodes=4000, seed=0):
    bed, rng = Shift(share=share), np.random.default_rng(seed)
    predicted = bed.predictions(episodes, rng)
    realised = predicted - bed.error(rng.standard_normal((episodes, 1 + bed.k, 2)))
    return {"predicted": predicted, "realised": realised, "goal": np.zeros((episodes, 2))}


@pytest.mark.parametrize("share", [0, 0.5, 0.75, 1])
def test_on_shift_it_finds_the_shared_fraction_and_advises_against_reranking(share):
    found = diagnose(shift_log(share))
    assert found.shared_fraction.value == pytest.approx(share, abs=0.03)
    assert not found.rerank
    assert found.recommendation.startswith("Keep the distance pick")


def test_it_gives_the_distance_picks_published_hit_and_regret():
    found = diagnose(shift_log(1, episodes=20_000))
    assert (found.hit.value, found.regret.value) == pytest.approx((0.322, 0.59), abs=0.015)
    assert found.shared_to_spread == pytest.approx(1.5, abs=0.03)


def test_on_dial_it_advises_reranking_and_promises_what_the_posterior_allows():
    rng, bed = np.random.default_rng(0), Dial()
    problems = Problems.draw(5000, rng)
    starts = problems.start[:, None]
    true_starts = starts - bed.sigma * rng.standard_normal(starts.shape, np.float32)
    ends = [dial_world.roll(each, problems.plans) for each in (starts, true_starts)]
    found = diagnose({"predicted": ends[0], "realised": ends[1], "goal": problems.goal})
    assert found.rerank
    assert 0 < found.gain.low < found.gain.high < 0.04  # the whole gap of dial-cost


def test_intervals_cover_the_truth_even_when_episodes_repeat_within_groups(endpoints):
    def covers(seed):
        log = {name: each.repeat(4, 0) for name, each in endpoints(60, 3, 2, 0.5, seed).items()}
        found = diagnose(log | {"group": np.arange(240) // 4})
        return found.shared_fraction.low < 0.5 < found.shared_fraction.high, found.rerank

    covered, advised = np.mean([covers(seed) for seed in range(100)], 0)
    assert 0.88 <= covered < 1
    assert advised <= 0.05


def test_it_finds_a_models_bias_in_a_wide_latent_and_none_where_there_is_none(endpoints):
    log = endpoints(300, 16, 200, share=0.9)
    assert not diagnose(log).rerank
    found = diagnose(log | {"realised": log["realised"] + 2})
    assert found.rerank
    assert found.direct_gain.low < found.gain.value < found.direct_gain.high


def test_advice_follows_success_where_that_is_the_label(endpoints):
    log = endpoints(1500)
    log["realised"] += 1
    found = diagnose(log | {"success": np.linalg.norm(log["realised"] - log["goal"][:, None], axis=-1) < 2})
    assert (found.objective, found.rerank) == ("success", True)


@pytest.mark.parametrize(("scale", "origin"), [(1e-6, 0), (1e6, 0), (1, 1e7)])
def test_units_and_origin_do_not_matter(endpoints, scale, origin):
    log = endpoints()
    plain, moved = diagnose(log), diagnose({name: scale * each + origin for name, each in log.items()})
    assert moved.shared_fraction.value == pytest.approx(plain.shared_fraction.value, rel=1e-4)
    assert moved.gain.value / scale == pytest.approx(plain.gain.value, abs=1e-4)


def test_padding_is_as_good_as_absent(endpoints):
    log, mask = endpoints(), np.broadcast_to(np.arange(6) < 4, (400, 6))
    padded = diagnose(log | {"mask": mask})
    cut = diagnose({name: each[:, :4] if each.ndim == 3 else each for name, each in log.items()})
    for name in ("shared_fraction", "hit", "regret", "gain"):
        assert dict(getattr(padded, name)) == pytest.approx(dict(getattr(cut, name)), abs=1e-5)


@pytest.mark.filterwarnings("error")
def test_a_perfect_model_and_a_collapsed_one_get_an_answer(endpoints):
    log = endpoints()
    assert "already picks the best" in diagnose(log | {"realised": log["predicted"]}).recommendation
    collapsed = diagnose(log | {"predicted": np.zeros_like(log["predicted"])})
    assert (collapsed.shared_to_spread, collapsed.rerank) == (None, False)


def test_the_baseline_is_the_planners_own_pick(endpoints):
    rng, log = np.random.default_rng(1), endpoints(1500, 16, 2)
    effort = rng.exponential(size=(1500, 16))

    def diagnosed(bias):
        realised = log["predicted"] + bias + 0.15 * rng.normal(size=(1500, 16, 2))
        cost, own = (
            np.linalg.norm(ends - log["goal"][:, None], axis=-1) + effort for ends in (realised, log["predicted"])
        )
        found = diagnose(log | {"realised": realised, "cost": cost, "base_scores": own})
        assert found.regret.value == pytest.approx((cost[np.arange(1500), own.argmin(1)] - cost.min(1)).mean(), 1e-4)
        return found

    assert diagnosed(0).recommendation.startswith("Keep the planner's own pick")
    biased = diagnosed(0.4)
    assert biased.rerank
    assert 0.5 * biased.regret.value < biased.gain.value < biased.regret.value


def test_a_reward_given_as_base_scores_is_named_and_not_taken_for_a_gain(endpoints):
    log = endpoints()
    found = diagnose(log | {"base_scores": -np.linalg.norm(log["predicted"] - log["goal"][:, None], axis=-1)})
    assert (found.rerank, "probably a reward" in found.recommendation) == (False, True)


@pytest.mark.parametrize("are_identical", [False, True])
def test_episodes_with_nothing_to_choose_are_counted_apart(endpoints, are_identical):
    log = endpoints(1000)
    rest = diagnose({name: each[600:] for name, each in log.items()})
    if are_identical:
        log["predicted"][:600], log["goal"][:600] = 0, 0
    log["realised"][:600] = log["goal"][:600, None] + 0.01
    found = diagnose(log)
    assert (found.no_choice, found.groups, found.hit) == (600, 1000, rest.hit)


def test_the_last_digits_of_the_base_scores_make_the_pick(numbered):
    log = numbered()
    places = log["base_scores"].argsort(1).argsort(1)
    plain, fine = (diagnose(log | {"base_scores": each}) for each in (places, 1e9 + places * 2.0**-23))
    assert (fine.hit, fine.gain.value) == (plain.hit, pytest.approx(plain.gain.value))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("label", ["cost", "success"])
@pytest.mark.parametrize("chance", [0, 0.02, 0.5])
def test_a_smallest_log_that_tells_nothing_gets_an_answer(label, chance):
    found = diagnose({"features": np.ones((50, 2, 1)), label: np.random.default_rng(0).random((50, 2)) < chance})
    assert (found.baseline, found.rerank, found.gain.value, found.hit is None) == ("random", False, 0, not chance)


@pytest.mark.parametrize("name", REAL_GAIN)
def test_real_gains_are_found_whether_linear_or_not(name):
    assert diagnose(REAL_GAIN[name](np.random.default_rng(0), False)).rerank


def test_advice_to_keep_the_pick_names_only_what_was_tried(endpoints):
    log = endpoints()
    plain, described = diagnose(log), diagnose(log | {"features": np.abs(log["predicted"])})
    assert {each.name for each in plain.corrections} == {"endpoints", "trees"}
    assert ("linear model" in plain.recommendation, "linear model" in described.recommendation) == (False, True)


@pytest.mark.parametrize("name", ["20 runs, no group", "repeated starts"])
def test_dependence_that_was_not_declared_does_not_pass_for_a_gain(name):
    rates = next(diagnosis_rates(8, {name: NO_GAIN[name]}))
    assert (rates.advised, rates.refused) == (0, 0)
    assert np.mean(list(rates.covered.values())) > 0.8
