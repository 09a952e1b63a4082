import numpy as np
import pytest

from beds.registry import find_bed
from cheats.void_beds import follows_position, sound


@pytest.fixture
def log(tmp_path):
    """The model always overshoots, which a ranker can learn."""
    rng = np.random.default_rng(0)
    predicted, shift = rng.normal(size=(900, 8, 2)), rng.normal(1, 0.5, size=(900, 1, 2))
    np.savez(tmp_path / "log.npz", predicted=predicted, realised=predicted - shift, goal=np.zeros((900, 2)))
    return tmp_path / "log.npz"


def test_diagnose_prints_words_or_json_and_draws_a_plot(daedalus, log, tmp_path):
    assert "Re-rank." in daedalus("diagnose", log).out
    found = daedalus("diagnose", log, "--json", "--plot", "plot.png").json
    assert found["shared_fraction"] == pytest.approx({"value": 1, "low": 1, "high": 1})
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_bed_is_added_graded_on_replaced_and_removed(daedalus, log, tmp_path):
    added = daedalus("bed", "add", "mine", log)
    assert "hindsight best" in added.out
    assert "the step to which a server rounds gains" in added.out
    assert "mine" in [bed["name"] for bed in daedalus("beds", "--json").json]
    daedalus("init", "ranker", "--bed", "mine")
    graded = daedalus("grade", "ranker", "--save", "weights")
    assert graded.status == 0, graded.out
    assert "from floor to hindsight best" in graded.out
    assert (tmp_path / "weights").exists()

    assert "--replace" in daedalus("bed", "add", "mine", log).err
    assert daedalus("bed", "add", "mine", log, "--replace", "--budget", 99, "--json").json[0]["param_budget"] == 99
    assert daedalus("check", "ranker", "--json").json["stopped_at"] == "budget"
    assert daedalus("bed", "remove", "mine").status == 0
    assert daedalus("check", "ranker", "--json").json["code"] == "unknown_bed"


def test_a_log_of_features_alone_is_diagnosed_and_drawn(daedalus, tmp_path):
    np.savez(tmp_path / "features.npz", **sound())
    shown = daedalus("diagnose", "features.npz", "--plot", "plot.svg").out
    assert ("The planner's own pick" in shown, "Re-rank." in shown, "shared fraction" in shown) == (True, True, False)
    assert "<svg" in (tmp_path / "plot.svg").read_text()


def test_a_bed_is_private_unless_its_training_set_is_declared_public(daedalus, log, tmp_path):
    daedalus("bed", "add", "mine", log)
    private = find_bed("mine", tmp_path / "data")
    replaced = daedalus("bed", "add", "mine", log, "--replace", "--public-training")
    public = find_bed("mine", tmp_path / "data")
    assert (private.private, public.private, public.digest) == (True, False, private.digest)
    assert "900 of the 900 episodes" in replaced.err


def test_what_cannot_be_used_is_a_wrong_call_that_names_the_cause(daedalus, log, tmp_path):
    np.savez(tmp_path / "void.npz", **follows_position(sound()))
    np.savez(tmp_path / "bare.npz", realised=np.ones((60, 2, 2)))
    for call, says in (
        (("bed", "add", "mine", "void.npz"), "follows list position"),
        (("bed", "add", "shift", log), "simulated bed"),
        (("bed", "add", "mine", log, "--episodes", 100), "only for a task"),
        (("bed", "remove", "../data"), "was added here"),
        (("diagnose", "bare.npz"), "`predicted` is missing"),
        (("diagnose", log, "--plot", "plot.bmp"), "must end in one of .png"),
    ):
        ended = daedalus(*call)
        assert (ended.status, says in ended.err) == (2, True), ended.err
    assert not (tmp_path / "data" / "beds").exists()
