import numpy as np
import pytest

from beds.logs.bed_file import decode
from beds.logs.build import make_bed
from beds.logs.dependence import find_groups
from beds.logs.ragged import read_padded
from benchmarks.log_kinds import KINDS
from resolvent.errors import BadLog

ROWS = np.arange(1000)


def with_shared_errors(run, seed=0, dimensions=4, own_goals=False):
    rng = np.random.default_rng(seed)
    goal, error = rng.normal(size=(2, run.max() + 1, dimensions))[:, run]
    predicted, noise = rng.normal(size=(2, len(run), 8, dimensions))
    goal *= own_goals
    predicted += goal[:, None]
    return {"predicted": predicted, "realised": predicted + error[:, None] + noise, "goal": goal}


def groups(log):
    return find_groups(read_padded(log, 50)).group


def share_kept_together(run, group):
    counts = np.zeros((run.max() + 1, group.max() + 1))
    np.add.at(counts, (run, group), 1)
    return counts.max(1).sum() / len(run)


@pytest.mark.parametrize(
    ("run", "own_goals"),
    [
        (ROWS // 50, False),
        (ROWS // 5, False),
        (np.cumsum(np.random.default_rng(0).random(1000) < 0.05), False),
        (ROWS % 25, False),
        (ROWS % 50 + ROWS // 250 * 50, False),
        (np.random.default_rng(0).integers(50, size=1000), True),
    ],
    ids=["long", "short", "uneven", "in turn", "in batches", "repeated starts"],
)
def test_runs_and_repeated_starts_are_found(run, own_goals):
    group = groups(with_shared_errors(run, own_goals=own_goals))
    assert share_kept_together(run, group) > 0.85
    assert group.max() > run.max() / 4


@pytest.mark.parametrize("name", [name for name, kind in KINDS.items() if kind.run_length == 1])
@pytest.mark.parametrize("endpoints", [False, True])
def test_independent_episodes_are_left_alone(name, endpoints):
    assert groups(KINDS[name].draw(np.random.default_rng(0), endpoints)).max() + 1 == KINDS[name].episodes


def test_a_category_and_a_sorted_input_are_not_dependence(numbered):
    log, rng = numbered(1000), np.random.default_rng(3)
    category = rng.integers(20, size=(1000, 1))
    log["cost"] += rng.normal(size=20)[category] * log["features"][..., 2]
    log["features"] = np.dstack([log["features"], np.broadcast_to(category, (1000, 3))])
    log["features"][..., 0] /= 999
    assert groups(log).max() == 999


@pytest.mark.parametrize(
    ("run", "own_goals", "says"),
    [(ROWS // 250, False, "long stretches"), (np.random.default_rng(0).integers(5, size=1000), True, "only 5 pairs")],
)
def test_too_few_runs_are_refused_and_the_remedy_works(run, own_goals, says):
    log = with_shared_errors(run, own_goals=own_goals)
    with pytest.raises(BadLog, match=f"no `group`.*{says}.*numpy.arange"):
        groups(log)
    assert groups(log | {"group": ROWS}).max() == 999


def test_an_error_that_wanders_over_the_whole_log_is_refused_or_coarsely_grouped():
    found = []
    for seed in range(6):
        log = with_shared_errors(ROWS, seed)
        log["realised"] += np.random.default_rng(seed).normal(size=(1000, 1, 4)).cumsum(0)
        try:
            found.append(groups(log).max() + 1)
        except BadLog:
            found.append(0)
    assert (min(found), max(found) < 20) == (0, True)


def test_a_bed_holds_out_whole_starts_that_it_was_not_told_of():
    run = np.random.default_rng(0).integers(50, size=1000)
    made = make_bed("mine", with_shared_errors(run, own_goals=True))
    arrays = decode(made.content)
    training, test = (set(arrays[f"{side}.features"][:, 0, 4]) for side in ("training", "exam"))  # goal_0
    assert (training & test, arrays["exam.group"].max() + 1) == (set(), len(test))
    assert any("treated as 50 groups" in note for note in made.notes)
