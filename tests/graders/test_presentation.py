"""Fixed test episodes are shown in a random order, with the episodes of a group in different batches."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from graders.execution.presentation import spread_groups
from graders.intake.manifest import Manifest
from graders.intake.source import RankerSource
from sandbox.box import Sandbox
from sandbox.messages import Score
from tests.graders.small_beds import LOGGED, TEMPLATE


def batches_of(group, batch, seed):
    rows = spread_groups(group, batch, np.random.default_rng(seed))
    assert sorted(rows) == list(range(len(group)))
    return [group[rows[start : start + batch]] for start in range(0, len(rows), batch)]


@given(st.integers(1, 12), st.integers(1, 100), st.integers(0, 2**32))
def test_no_batch_holds_two_of_a_group_where_some_order_avoids_it(batch, count, seed):
    rng = np.random.default_rng(seed)
    # The groups are made a batch at a time, so one such order exists.
    parts = [rng.permutation(batch + seed % 3)[: min(batch, count - start)] for start in range(0, count, batch)]
    group = rng.permutation(np.concatenate(parts))
    assert all(len(set(each)) == len(each) for each in batches_of(group, batch, seed))


def test_groups_larger_than_the_number_of_batches_are_spread_evenly():
    batches = batches_of(np.repeat([0, 1, 2], [40, 25, 15]), 16, seed=0)
    assert [np.bincount(each).tolist() for each in batches] == 5 * [[8, 5, 3]]


def test_any_episode_may_be_shown_in_any_place():
    orders = np.array([spread_groups(np.arange(10) // 2, 4, np.random.default_rng(seed)) for seed in range(300)])
    assert all(len(set(place)) == 10 for place in orders.T)


def test_a_verdict_shows_a_fixed_exam_that_way(grader, monkeypatch):
    exams, shown, draw, ask = [], [], type(LOGGED).draw_exam, Sandbox.ask

    def draw_exam(*arguments):
        exams.append(draw(*arguments))
        return exams[-1]

    def record(box, request, *rest):
        if isinstance(request, Score) and request.inputs.features.shape[0] == LOGGED.terms.test_episodes:
            shown.append(request.inputs.features.read())
        return ask(box, request, *rest)

    monkeypatch.setattr(type(LOGGED), "draw_exam", draw_exam)
    monkeypatch.setattr(Sandbox, "ask", record)
    source = TEMPLATE.format(body="        return s").encode()
    grader.grade(RankerSource(Manifest(name="shown"), {"candidate.py": source}), LOGGED, stages=["claims"])

    def names(features):
        return [tuple(sorted(episode)) for episode in features[..., 0]]

    group = dict(zip(names(exams[-1].features), exams[-1].group, strict=True))
    assert len(shown) >= 2
    for features in shown:
        groups = [group[name] for name in names(features)]
        assert groups != sorted(groups)
        assert [len(set(groups[start : start + 100])) for start in (0, 100, 200)] == [100, 100, 100]
