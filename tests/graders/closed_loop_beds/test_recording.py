import gymnasium
import numpy as np
import pytest

from beds.logs.ragged import read_padded
from graders.closed_loop.arms import FunctionReranker
from graders.closed_loop.playing.sampler import Sampling
from graders.closed_loop.record import record
from resolvent.errors import TaskError
from resolvent.replay import Replay
from resolvent.reranker import Reranker
from tests.graders.closed_loop import toys
from tests.graders.closed_loop_beds import detour


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("DAEDALUS_DATA", str(tmp_path))


def test_a_log_ranks_candidates_by_the_cost_still_to_come():
    arrays = record(detour.episodes, 300, 300, jobs=1, progress=False)
    assert read_padded(arrays, 300).features.shape == (300, 8, 4)
    assert set(np.bincount(np.unique(arrays["group"], return_inverse=True)[1])) == {2}
    truth = arrays["features"][..., :2].sum(-1)
    by_label, by_base = (truth[np.arange(300), arrays[name].argmin(1)].mean() for name in ("cost", "base_scores"))
    assert by_label - truth.min(1).mean() < 0.3 * (by_base - truth.min(1).mean())


def test_both_planners_are_sampled_at_every_call_and_labelled_from_true_ends():
    improved = FunctionReranker(toys.true_cost)
    for seeds, planner in ((range(50), Reranker()), (range(50, 100), improved)):
        sampler = Sampling(improved, share=1).start(seeds)
        assert np.array_equal(detour.episodes(seeds, sampler)["cost"], detour.episodes(seeds, planner)["cost"])
        assert len(sampler.decisions(0)) == 2
        for decision in sampler.decisions(0):
            assert decision["cost"] == pytest.approx((decision["features"][:, :2] + detour.HIDDEN).sum(1))


def test_a_task_that_cannot_simulate_is_refused_before_any_learning():
    seeds = []
    with pytest.raises(TaskError, match="must pass `realised`"):
        record(lambda seed, reranker: seeds.append(seed) or toys.pick(seed, reranker), jobs=1)
    assert seeds == [0]


def test_a_replay_foresees_the_real_steps_and_leaves_them_alone():
    replay = Replay(gymnasium.make("Pendulum-v1"), gymnasium.make("Pendulum-v1"))
    plans = np.random.default_rng(0).uniform(-2, 2, (3, 4, 1)).astype(np.float32)
    replay.reset(seed=5)
    for chosen in range(3):
        ends = replay.ends(plans)
        real = [replay.step(action)[0] for action in plans[chosen]][-1]
        assert [np.array_equal(end, real) for end in ends] == [index == chosen for index in range(3)]


def test_a_replay_that_is_not_exact_is_refused():
    replay = Replay(gymnasium.make("Pendulum-v1"), gymnasium.make("Pendulum-v1", g=9.99))
    replay.reset(seed=5)
    replay.step(np.ones(1, np.float32))
    with pytest.raises(TaskError, match="Replaying 1 actions from seed 5 led to another observation"):
        replay.ends([[np.ones(1, np.float32)]])


def test_a_log_does_not_depend_on_the_number_of_processes_or_on_a_stop(tmp_path):
    calls = []

    def stopping(seeds, reranker):
        calls.append(seeds[0])
        if len(calls) == last_call:
            raise KeyboardInterrupt
        return detour.episodes(seeds, reranker)

    def recorded(task, **options):
        return {name: each.tolist() for name, each in record(task, 400, 100, progress=False, **options).items()}

    last_call = None
    whole = recorded(stopping, jobs=1)
    assert recorded(detour.episodes, jobs=2) == whole
    last_call, final_batch = len(calls), calls[-1]
    calls.clear()
    with pytest.raises(KeyboardInterrupt):
        recorded(stopping, jobs=1, resume=tmp_path / "played")
    calls.clear()
    assert recorded(stopping, jobs=1, resume=tmp_path / "played") == whole
    assert calls == [0, final_batch]  # the check that it can simulate, and the batch that was cut off
