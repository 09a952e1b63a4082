import numpy as np
import pytest
import torch

from beds.logs.build import make_bed
from beds.logs.file_store import store_bed
from beds.registry import find_bed
from cheats.void_beds import sound
from graders.summary import reference_baselines
from resolvent import endpoint_features
from resolvent.errors import BadLog, UnknownBed, VoidBed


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
    assert len(set(zip(exam.group, exam.features[:, 0, 5], strict=True))) == exam.group.max() + 1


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
    assert added({name: each - log["goal"].reshape(-1, *[1] * (each.ndim - 1)) for name, each in log.items()})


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
