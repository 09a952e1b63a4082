"""Playing a bed's task in other processes."""

import os
import random
import threading

import numpy as np
import pytest
import torch

from beds.cache import Cache
from graders.closed_loop_beds.playing import Batch, TaskRunner
from graders.closed_loop_beds.preparation import can_interleave, improved_planner
from resolvent.errors import Cancelled, TaskError
from resolvent.reranker import Reranker
from tests.graders.closed_loop_beds import detour

SHARED = {}


def with_global_generators(seed, reranker):
    """Episodes of unequal lengths, which draw from all three global generators."""
    for set_seed in (random.seed, np.random.seed, torch.manual_seed):
        set_seed(seed)
    state = np.zeros(2)
    for _ in range(1 + seed % 3):
        reranker.observe(state)
        ends = state + np.random.normal(size=(8, 2)) + torch.randn(8, 2).numpy() + random.random()
        state = ends[reranker.costs(ends, ends[:, 0]).argmin()]
    return {"cost": state.sum()}


def with_global_state(seed, reranker):
    SHARED["ends"] = np.random.default_rng(seed).normal(size=(8, 2))
    reranker.observe(np.zeros(2))
    chosen = reranker.costs(SHARED["ends"], SHARED["ends"][:, 0]).argmin()
    return {"cost": SHARED["ends"][chosen].sum()}


def troubled(seed, reranker):
    if seed == 1:
        raise KeyError("mine")
    if seed == 2:
        os._exit(1)
    if seed == 3:
        with_global_state(seed, reranker)
        threading.Event().wait()
    return with_global_state(seed, reranker)


def bed_of(task):
    return type("Single", (detour.Detour,), {"task": lambda self, cache: task})()


def by_sum(features):
    return -features[..., :2].sum(-1)


def test_single_episodes_share_their_requests_and_go_as_they_would_alone(tmp_path):
    bed, cache, played, sizes = bed_of(with_global_generators), Cache(tmp_path), [], []
    assert can_interleave(bed, cache)
    for interleaves in (False, True):
        sizes.clear()
        batch = Batch(lambda features: sizes.append(len(features)) or by_sum(features), range(30))
        played.append([each.outcome for each in TaskRunner(bed, cache, interleaves=interleaves).run([batch])])
    assert sizes == [30, 20, 10]
    assert played[0] == played[1]


def test_episodes_that_share_a_simulator_are_not_interleaved(tmp_path):
    assert not can_interleave(bed_of(with_global_state), Cache(tmp_path))


def test_after_an_error_a_crash_or_a_hang_the_next_episodes_are_played(tmp_path):
    cancel = threading.Event()
    runner = TaskRunner(bed_of(troubled), Cache(tmp_path), is_cancelled=cancel.is_set)
    for seed, message in ((1, r"(?s)seed 1,.*KeyError: 'mine'"), (2, r"seed 2,.*process died")):
        with pytest.raises(TaskError, match=message):
            runner.run([Batch(Reranker(), [seed])])
    with pytest.raises(Cancelled):
        runner.run([Batch(lambda features: threading.Timer(0.2, cancel.set).start() or by_sum(features), [3])])
    cancel.clear()
    assert runner.run([Batch(Reranker(), [4])])[0].outcome == with_global_state(4, Reranker())


def test_preparation_reports_its_progress_and_matches_one_process(tmp_path):
    bed, said = detour.Detour(), []
    improved = improved_planner(bed, cache := Cache(tmp_path, said.append))
    percents = [int(each.rpartition(": ")[2].removesuffix("%")) for each in said if each.endswith("%")]
    assert percents == sorted(set(percents))
    assert (percents[0], len(percents) > 5, percents[-1] >= 95) == (0, True, True)
    one, two = (TaskRunner(bed, cache, processes=count).values(improved, range(300)) for count in (1, 2))
    assert np.array_equal(one, two)
