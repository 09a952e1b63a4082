"""`record`: samples a planner's decisions, and labels each candidate with the cost still to come from its true end."""

from collections.abc import Callable, Sequence
from itertools import chain, cycle, repeat
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch

from graders.closed_loop.learning.rounds import LEAST_EPISODES, learn
from graders.closed_loop.playing.calls import Call, one_thread, play_call
from graders.closed_loop.playing.episode import Episode
from graders.closed_loop.playing.player import Player
from graders.closed_loop.playing.progress import show_progress
from graders.closed_loop.seeds import MAX_EPISODES, Purpose, check_count, episode_seeds
from graders.closed_loop.task import Task, TaskLike, load_task
from resolvent.errors import TaskError
from resolvent.reranker import Array, Reranker, as_tensor

DECISIONS_AN_EPISODE = 3  # on average. More would be cheaper, but they depend on one another.
TIME_LIMIT = 3600.0  # for one call of the task, which simulating the candidates makes slow
NEEDS_REALISED = (
    "It must pass `realised` to reranker.costs: a function that simulates the candidates and returns their true end "
    "states, in the shape of `predicted`. daedalus.Replay does that for a Gymnasium environment."
)

Decisions = dict[str, np.ndarray]  # a log: `features`, `base_scores`, `cost` and `group`


def record(
    task: TaskLike | Task,
    decisions: int = 3000,
    episodes: int = 1000,
    *,
    seed: int = 0,
    jobs: int | None = None,
    progress: bool = True,
) -> Decisions:
    """Return a log of `decisions` calls of the task's planner, as the arrays that `numpy.savez` should be given.

    A value is first learned from `episodes`, as in `improve`. Decisions are then sampled from all of the planner's
    iterations, under the plain planner and the improved one in turn. A candidate's `cost` is what the improved planner
    would charge if it knew the true end: the base cost, plus the weighted cost still to come from that end. `features`
    holds the columns of `predicted` and then of `features`, and `group` is the episode's seed.

    Raises:
        TaskError: If an episode fails, or the task passes no `realised`.
        UsageError: If an argument cannot be used.
    """
    loaded, count = load_task(task), check_count("decisions", decisions, 1)
    seeds = episode_seeds(seed, Purpose.TEST, MAX_EPISODES)
    probe(loaded)  # before the learning, which takes long
    improved = learn_value(loaded, episodes, seed, jobs=jobs, progress=progress)
    with show_progress("Recording", 0, -(-count // DECISIONS_AN_EPISODE), progress) as advance:
        return sample_decisions(loaded, improved, count, seeds, advance)


def learn_value(
    task: Task, episodes: int, seed: int, *, jobs: int | None, progress: bool, resume: PathLike[str] | None = None
) -> Reranker:
    """Return the reranker that `improve` would test."""
    seeds = episode_seeds(seed, Purpose.LEARNING, check_count("episodes", episodes, LEAST_EPISODES))
    journal = resume and Path(resume)
    with Player(task, ("record", seed, len(seeds)), jobs=jobs, resume=journal, progress=progress) as player:
        return learn(player, seeds, None)[0]


def probe(task: Task) -> tuple[Decisions, list[Episode]]:
    """Play a few plain episodes, and return them with their first decision. Raises `TaskError` if none can be taken."""
    seeds, played = range(10), []
    for batch in [seeds] if task.is_batched else [seeds[at : at + 1] for at in seeds]:
        sampler = _Sampler(Reranker(), Reranker(), batch, chain([True], repeat(False)).__next__)
        played += play(task, sampler, batch, "the plain planner")
        if sampler.taken:
            return sampler.taken[0], played
    raise TaskError(f"The task never called reranker.costs(predicted, base_costs) in {len(seeds)} episodes.")


def sample_decisions(
    task: Task, improved: Reranker, count: int, seeds: range, advance: Callable[[int], None] = lambda count: None
) -> Decisions:
    """Play `seeds` from the first, until `count` decisions are labelled. `advance` is told of finished episodes."""
    rng, arms = (
        np.random.default_rng(seeds[0]),
        cycle([("the plain planner", Reranker()), ("the learned one", improved)]),
    )
    share = DECISIONS_AN_EPISODE / max(episode.calls for episode in probe(task)[1])
    taken: list[Decisions] = []
    found = 0
    with one_thread():
        for at, (name, arm) in zip(range(0, len(seeds), task.batch), arms, strict=False):
            batch = seeds[at : at + task.batch]
            sampler = _Sampler(arm, improved, batch, lambda: rng.random() < share)
            play(task, sampler, batch, name)
            advance(len(batch))
            taken += sampler.taken
            if (found := found + len(batch) * len(sampler.taken)) >= count:
                break
    if len(shapes := {each["features"].shape[1:] for each in taken}) > 1:
        raise TaskError(f"Every call of costs must have as many candidates and features, not {sorted(shapes)}.")
    return {name: np.concatenate([each[name] for each in taken])[:count] for name in taken[0]}


def play(task: Task, arm: Reranker, seeds: Sequence[int], name: str, keeps_traces: bool = False) -> list[Episode]:
    """Make one call of `task` in this process. Raises `TaskError`."""
    return play_call(task, arm, Call(0, name, tuple(seeds), keeps_traces, TIME_LIMIT)).episodes


class TrueSimulator(Reranker):
    """Charges each candidate its label: what `improved` would, if the candidate's true end were the predicted one."""

    def __init__(self, improved: Reranker) -> None:
        self.improved = improved

    def costs(
        self, predicted: Any, base_costs: Array, features: Any = None, realised: Callable[[], Any] | None = None
    ) -> Array:
        if realised is None:
            raise TaskError(NEEDS_REALISED)
        if np.shape(ends := realised()) != np.shape(predicted):
            raise TaskError(f"realised gave {list(np.shape(ends))}, not {list(np.shape(predicted))}. {NEEDS_REALISED}")
        return self.improved.costs(ends, base_costs)


class _Sampler(Reranker):
    """Plans as `arm` does. Whenever `is_taken()`, it keeps one set of candidates for each seed, with their labels."""

    def __init__(self, arm: Reranker, improved: Reranker, seeds: range, is_taken: Callable[[], bool]) -> None:
        self.arm, self.labeller, self.seeds, self.is_taken = arm, TrueSimulator(improved), seeds, is_taken
        self.taken: list[Decisions] = []

    def costs(
        self, predicted: Any, base_costs: Array, features: Any = None, realised: Callable[[], Any] | None = None
    ) -> Array:
        if self.is_taken():
            labels = self.labeller.costs(predicted, base_costs, realised=realised)
            shown = torch.cat([as_tensor(part).cpu().float() for part in (predicted, features) if part is not None], -1)
            sets = (len(self.seeds), -1, shown.shape[-2])
            arrays = {
                "features": shown.reshape(*sets, shown.shape[-1]),
                "base_scores": as_tensor(base_costs).cpu().double().reshape(sets),
                "cost": as_tensor(labels).cpu().float().reshape(sets),
            }
            decision = {name: array[:, 0].numpy().copy() for name, array in arrays.items()}
            if not all(np.isfinite(array).all() for array in decision.values()):
                raise TaskError("A recorded candidate's features, base cost and true end must all be finite.")
            self.taken.append(decision | {"group": np.array(self.seeds)})
        return self.arm.costs(predicted, base_costs)
