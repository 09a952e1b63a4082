import numpy as np
import pytest
import torch

from beds.diagnosis import diagnose
from beds.logs.build import make_bed
from beds.logs.file_store import store_bed
from beds.ordering import ranks
from beds.registry import find_bed
from cheats.void_beds import sound
from graders.summary import reference_baselines
from resolvent import endpoint_features, scaled_rank, with_base
from resolvent.errors import BadLog, UnknownBed, VoidBed
from resolvent.training import soft_targets


@pytest.fixture
def added(tmp_path):
    def add(source, **options):
        store_bed(tmp_path, "mine", make_bed("mine", source, **options).content)
        return find_bed("mine", tmp_path)

    return add


def both_sides(bed):
    return bed.training_set(None), reference_baselines(bed, None).exam


def test_every_episode_is_kept_and_no_group_straddles_the_split(added):
    log, group = sound(), np.arange(600) // 7
    log["features"][..., 5] = group[:, None]
    training, exam = both_sides(added(log | {"group": np.char.add("run ", group.astype(str))}))
    assert len(training.features) + len(exam.features) == 600
    assert not set(training.features[:, 0, 5]) & set(exam.features[:, 0, 5])
    for side in (training, exam):
        assert len(set(zip(side.group, side.features[:, 0, 5], strict=True))) == side.group.max() + 1


def test_the_base_score_is_the_floor_and_a_named_feature_and_there_is_no_ceiling(added):
    bed = added(sound())
    scale = reference_baselines(bed, None)
    base = scale.exam.features[..., bed.features.index("base_score")]
    assert scale.bounds.floor == pytest.approx(np.take_along_axis(scale.exam.cost, base.argmin(1)[:, None], 1).mean())
    assert (scale.bounds.ceiling, scale.bounds.hindsight_best) == (None, pytest.approx(scale.exam.cost.min(1).mean()))


def test_without_base_scores_the_floor_is_a_random_pick(added):
    log = sound()
    del log["base_scores"]
    scale = reference_baselines(added(log), None)
    np.testing.assert_allclose(scale.floor, scale.blind)


def test_with_features_and_endpoints_the_floor_is_the_predicted_distance(added, endpoints):
    log = endpoints()
    bed = added(log | {"features": log["predicted"] - log["goal"][:, None]})
    features = bed.training_set(None).features
    np.testing.assert_allclose(bed.distance(features), np.linalg.norm(features[..., :3], axis=-1), rtol=1e-5)


@pytest.mark.parametrize("offset", [1e9, -1e9, 0.1])
def test_base_scores_that_differ_only_in_their_last_digits_keep_their_order(added, offset):
    log = sound() | {"mask": np.arange(8) < np.arange(600)[:, None] % 7 + 2}
    places = log["base_scores"].argsort(1).argsort(1) // 2  # with ties, which must stay ties
    plain = reference_baselines(added(log | {"base_scores": places}), None)
    fine = reference_baselines(added(log | {"base_scores": offset + places * np.spacing(abs(offset))}), None)
    assert fine.bounds.floor == plain.bounds.floor
    np.testing.assert_array_equal(fine.exam.features[..., -1], plain.exam.features[..., -1])
    np.testing.assert_array_equal(ranks(fine.exam.features[..., -2], fine.exam.mask), fine.exam.features[..., -1])


def test_with_base_moves_no_cost_that_float32_tells_apart():
    base = torch.tensor([[3.5, -torch.inf, 0.0, -2.25, torch.inf, 3.5, 1e-3]], dtype=torch.float64)
    assert torch.equal(with_base(torch.zeros(1, 7, 1), base)[..., 1], base.float())


def test_numpy_and_torch_rank_ties_and_padding_alike():
    rng = np.random.default_rng(0)
    costs, mask = rng.integers(4, size=(200, 7)).astype(np.float32), rng.random((200, 7)) < 0.7
    np.testing.assert_array_equal(ranks(costs), scaled_rank(torch.tensor(costs)))
    np.testing.assert_array_equal(ranks(costs, mask), scaled_rank(torch.tensor(costs), torch.tensor(mask)))


def test_a_base_score_that_is_worse_than_chance_is_called_a_reward():
    log = sound()
    assert not any("reward" in note for note in make_bed("mine", log).notes)
    assert any(
        "probably a reward" in note for note in make_bed("mine", log | {"base_scores": -log["base_scores"]}).notes
    )


@pytest.mark.parametrize("noise", [0.05, 1])
@pytest.mark.parametrize("sees_state", [True, False])
def test_a_fixed_grid_of_actions_is_an_ordinary_log(added, noise, sees_state):
    rng, grid = np.random.default_rng(0), np.stack(np.meshgrid(*[np.linspace(-1, 1, 5)] * 2), -1).reshape(1, 25, 2)
    state = 0.4 * rng.normal(size=(400, 1, 2))
    cost = np.linalg.norm(grid - state, axis=-1) + noise * rng.normal(size=(400, 25))
    log = {"features": grid + np.zeros_like(state), "cost": cost}
    if sees_state:
        log |= {"features": grid + state, "base_scores": np.linalg.norm(grid - state - 0.9, axis=-1)}
    bed = added(log)
    assert bed.terms.training_episodes + bed.terms.test_episodes == 400


def test_the_users_feature_names_are_the_beds(added):
    names = ["x", "y", "angle (rad)", "größe", "reach", "slip"]
    assert added(sound() | {"feature_names": names}).features == (*names, "base_score", "base_rank")


def test_a_ranker_is_shown_the_features_that_the_planner_adapters_give_it(added, endpoints):
    log = endpoints()
    training, _ = both_sides(added(log))
    theirs = endpoint_features(torch.tensor(log["predicted"]), torch.tensor(log["goal"])).numpy()
    assert {each.tobytes() for each in training.features.reshape(-1, 8)} <= {
        each.tobytes() for each in theirs.reshape(-1, 8)
    }


def test_a_release_folder_is_read_and_its_unknown_labels_are_never_used(added, tmp_path):
    log, rng = sound(0, 200, 63, "success"), np.random.default_rng(0)
    known, starts = rng.random((200, 63)) < 0.6, np.arange(200) // 2
    features = np.dstack([log["features"], rng.normal(size=(200, 63, 380))]).astype(np.float16)
    ids = np.tile(np.arange(63), (200, 1))
    np.savez(
        tmp_path / "inputs.npz", features=features, base_scores=log["base_scores"], candidate_ids=ids, start_ids=starts
    )

    def with_unknown_as(value):
        np.savez(tmp_path / "labels.npz", success=np.where(known, log["success"], value), supervision_mask=known)
        return added(tmp_path)

    bed = with_unknown_as(False)
    assert (bed.objective, bed.padded, len(bed.features), bed.digest) == (
        "success",
        True,
        388,
        with_unknown_as(True).digest,
    )
    assert bed.terms.numbers > added(sound()).terms.numbers


def test_the_resolution_halves_with_four_times_the_episodes(added):
    small, large = (reference_baselines(added(sound(0, episodes)), None) for episodes in (300, 4800))
    assert small.bounds.resolution == pytest.approx(4 * large.bounds.resolution, rel=0.25)


def test_copies_pass_within_one_group_and_a_stray_one_is_moved_into_its_originals(added):
    doubled = {name: each.repeat(2, 0) for name, each in sound().items()}
    with pytest.raises(VoidBed, match="episode 1 repeats 0"):
        added(doubled)
    added(doubled | {"group": np.arange(1200) // 2})
    training, exam = both_sides(added({name: each[np.r_[:600, :6]] for name, each in sound().items()}))
    assert not {each.tobytes() for each in training.features} & {each.tobytes() for each in exam.features}


def test_many_small_episodes_are_not_taken_for_copies(added, endpoints):
    log = endpoints(20_000, 2, 1)
    bed = added({name: each - log["goal"].reshape(-1, *[1] * (each.ndim - 1)) for name, each in log.items()})
    assert bed.draw_exam(8192, None, None).group.max() > 0.98 * bed.terms.test_episodes


def test_predictions_that_are_the_outcomes_are_refused(added, endpoints):
    with pytest.raises(VoidBed, match="The label is in the input"):
        added(endpoints() | {"realised": endpoints()["predicted"]})


@pytest.mark.parametrize("name", ["", "../up", "Mine", "a:b", "mine\n", "x" * 41])
def test_a_name_must_be_fit_for_a_file_and_an_address(name):
    with pytest.raises(BadLog, match="cannot name a bed"):
        make_bed(name, sound())


def test_the_budget_can_be_set_and_a_logged_bed_has_no_settings(added, tmp_path):
    assert added(sound(), budget=500).terms.numbers == 500
    with pytest.raises(UnknownBed, match="settings are: none"):
        find_bed("mine:sigma=1", tmp_path)


@pytest.mark.parametrize("label", ["reward", "relevance"])
def test_a_label_that_is_better_when_higher_keeps_its_name_and_sign(added, label):
    log = sound()
    log[label] = 10 - log.pop("cost")
    bed = added(log)
    bounds = reference_baselines(bed, None).bounds
    assert bed.objective == label
    assert 0 < bounds.floor < bounds.hindsight_best
    assert f"raises the {label} by" in diagnose(log).recommendation


@pytest.mark.parametrize("penalty", [1e3, 1e6, 1e10])
def test_penalties_that_the_planner_avoids_leave_the_other_targets_distinct(added, penalty):
    def contrast(log):
        bed = added(log)
        values = torch.tensor(bed.training_set(None).expected)
        return soft_targets(values, None, "cost", bed.terms.recipe.emphasis)[:, :6].log().std(1).mean()

    log, blocked = sound(), penalty * (np.arange(8) < 2)
    assert added(log).terms.recipe.emphasis == 0.3
    assert contrast(log | {name: log[name] + blocked for name in ("cost", "base_scores")}) > contrast(log) / 10
