from pathlib import Path

import numpy as np
import pytest

from beds.logs.bed_file import decode
from beds.logs.build import make_bed
from beds.logs.ragged import read_padded
from beds.logs.splitting.identity import episode_identities, group_identities
from beds.logs.splitting.sides import split_log
from resolvent.errors import BadLog

RELEASED = Path(__file__).parent / "released"


def sides(content):
    arrays = decode(content)
    return [set(arrays[f"{side}.features"][:, 0, 0].astype(int)) for side in ("training", "exam")]


def made(log, replaces=None):
    return make_bed("mine", log, replaces=replaces).content


def assert_sides_kept(old, new):
    assert all(before <= after for before, after in zip(sides(old), sides(new), strict=True))


def shuffled(log):
    rng = np.random.default_rng(5)
    order = rng.permutation(len(log["features"]))
    return {name: array[order, ::-1] if array.ndim > 1 else array[order] for name, array in log.items()}


def with_new_features(log):
    features = np.dstack([log["features"][..., :1], np.tanh(log["features"][..., 1:]), log["features"][..., 2:] ** 2])
    return log | {"features": features}


def with_new_base(log):
    return log | {"base_scores": log["base_scores"] + 0.1 * log["features"][..., 2]}


def with_new_unit(log):
    return log | {"cost": 100 * log["cost"]}


@pytest.mark.parametrize("objective", ["cost", "success"])
@pytest.mark.parametrize("grouped", [False, True])
def test_a_side_stays_when_the_log_grows_and_its_features_change(numbered, objective, grouped):
    short, long = numbered(300, objective), with_new_base(with_new_features(numbered(450, objective)))
    if grouped:
        short["group"], long["group"] = np.arange(300) // 5, (np.arange(450) // 5).astype(str)
    assert_sides_kept(made(short), made(long))
    assert 0.25 < len(sides(made(long))[1]) / 450 < 0.55


def test_a_side_stays_when_the_log_is_reordered(numbered):
    assert_sides_kept(made(numbered(300)), made(shuffled(numbered(450))))


def test_identities_never_change():
    log = {"features": np.ones((10, 2, 1)), "cost": np.arange(20).reshape(10, 2)}
    assert episode_identities(read_padded(log, 1))[0] == 15831327755848295157
    assert group_identities(read_padded(log | {"group": np.arange(10)}, 1), np.arange(10))[0] == 4066689987807800415


@pytest.mark.parametrize(
    ("objective", "changes"),
    [
        ("cost", [with_new_features, with_new_base, shuffled]),
        ("cost", [with_new_unit, with_new_base, shuffled]),
        ("success", [with_new_features, with_new_base]),
        ("success", [with_new_features, shuffled]),
        ("success", [with_new_base, shuffled]),
    ],
)
@pytest.mark.parametrize("is_released", [True, False])
def test_replacing_a_bed_keeps_its_sides(numbered, objective, changes, is_released):
    own_split = numbered(120, objective) | {"split": np.arange(120) % 2}
    old = (RELEASED / f"{objective}.safetensors").read_bytes() if is_released else made(own_split)
    log = numbered(200, objective)
    for change in changes:
        log = change(log)
    assert_sides_kept(old, made(log, old))


def test_sides_are_kept_through_a_bed_that_left_the_episodes_out(numbered):
    old, log = (RELEASED / "cost.safetensors").read_bytes(), numbered(300)
    between = made({name: array[120:] for name, array in log.items()}, old)
    assert_sides_kept(old, made(log, between))


def test_a_new_group_that_joins_both_old_sides_is_trained_on(numbered):
    old = (RELEASED / "cost.safetensors").read_bytes()
    new = make_bed("mine", numbered(300) | {"group": np.arange(300) // 3}, replaces=old)
    assert sides(old)[0] <= sides(new.content)[0]
    assert f"{len(sides(old)[1] - sides(new.content)[1])} of its test episodes are now for training" in new.notes[-1]
    with pytest.raises(BadLog, match="Keeping the stored bed's sides"):
        made(numbered(120) | {"group": np.arange(120) // 12}, old)


def test_ten_groups_always_give_both_sides_enough(numbered):
    for first in range(0, 1000, 10):
        log = read_padded(numbered(100) | {"group": first + np.arange(100) // 10}, 1)
        assert 40 <= split_log(log, log.group).test.sum() <= 60


def test_a_full_test_set_moves_no_episode_into_training(numbered, monkeypatch):
    training, test = sides(made(numbered()))
    monkeypatch.setattr("beds.logs.splitting.sides.MOST_TEST_EPISODES", 50)
    capped = sides(made(numbered()))
    assert (capped[0], len(capped[1] & test)) == (training, 50)


def test_the_users_split_is_used_unless_it_would_leak(numbered):
    log = numbered() | {"split": np.where(np.arange(300) < 215, "train", "test")}
    assert sides(made(log)) == [set(range(215)), set(range(215, 300))]
    with pytest.raises(BadLog, match="puts the group '21' on both sides"):
        made(log | {"group": np.arange(300) // 10})
    with pytest.raises(BadLog, match="that the stored bed trained on"):
        made(log, made(numbered()))
    with pytest.raises(BadLog, match="`split` leaves only 5 episodes"):
        made(log | {"split": np.arange(300) < 5})
    log["features"][..., 1:] += 3 * np.random.default_rng(7).normal(size=(30, 1, 2)).repeat(10, 0)
    with pytest.raises(BadLog, match="divides episodes that depend on one another"):
        made(log | {"split": np.arange(300) % 2})
