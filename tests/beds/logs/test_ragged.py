import numpy as np
import pytest

from beds.diagnosis import diagnose
from beds.logs.bed_file import decode
from beds.logs.build import make_bed
from daedalus import evaluate, read_log
from resolvent.errors import BadLog

SIZES = np.r_[16_384, np.full(20, 600), np.full(279, 6)]


def ragged(sizes):
    """The first feature is the episode's number. A log is the start of any longer one."""
    episode = np.repeat(np.arange(len(sizes)), sizes)
    good, base, luck = np.random.default_rng(0).normal(size=(len(episode), 3)).T
    return {"episode": episode, "features": np.c_[episode, good], "base_scores": base, "cost": base - good + luck}


def sides(made):
    arrays = decode(made.content)
    return [set(arrays[f"{side}.features"][:, 0, 0]) for side in ("training", "exam")]


def test_a_bed_of_very_uneven_episodes_has_the_logs_split_and_floor():
    log, made = read_log(ragged(SIZES)), make_bed("mine", ragged(SIZES))
    assert sides(made) == [set(log.train.rows), set(log.test.rows)]
    assert made.card.candidates <= 4 * SIZES.mean()
    assert any("of which there are 21, keep only the planner's best" in note for note in made.notes)
    assert decode(made.content)["exam.cost"][:, 0].mean() == pytest.approx(evaluate(log.test).base.score.value)


def test_episodes_keep_their_sides_when_the_shortlist_changes():
    first = make_bed("mine", ragged(SIZES))
    longer = ragged(np.r_[SIZES, np.full(300, 6)])
    second = make_bed("mine", {name: each[::-1] for name, each in longer.items()}, replaces=first.content)
    assert second.card.candidates < first.card.candidates
    assert any(note.startswith("300 of the 600 episodes") for note in second.notes)
    assert sides(first)[0] <= sides(second)[0]


def test_they_are_diagnosed_from_a_source_or_a_log():
    found = diagnose(ragged(SIZES))
    assert found.rerank
    assert diagnose(read_log(ragged(SIZES))).gain == found.gain


def test_an_episode_whose_first_candidates_are_masked_is_kept():
    rows = ragged(SIZES)
    log = {name: np.split(rows[name], SIZES.cumsum()[:-1]) for name in ("features", "cost")}
    log["mask"] = [np.arange(size) >= size - 3 for size in SIZES]
    assert read_log(log).mask.sum(1).tolist() == [3] * 300
    log["cost"][1][-1] = np.nan
    with pytest.raises(BadLog, match="513 to 1,024 candidates: `cost` holds NaN"):
        read_log(log)
