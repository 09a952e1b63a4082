import numpy as np
import pytest

from beds.diagnosis import diagnose
from beds.dial import Dial, Problems
from beds.dial import world as dial_world
from beds.shift import Shift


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
