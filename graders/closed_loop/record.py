"""`record`: samples a planner's decisions, and labels each candidate with the cost still to come from its true end."""

import math
from os import PathLike

import numpy as np

from graders.closed_loop.arms import Arm, plain_arm
from graders.closed_loop.learning.rounds import LEAST_EPISODES, learn
from graders.closed_loop.playing.calls import Call, play_call
from graders.closed_loop.playing.episode import Episode
from graders.closed_loop.playing.fingerprint import fingerprint
from graders.closed_loop.playing.player import Player, PlaysArms
from graders.closed_loop.playing.sampler import Sampling
from graders.closed_loop.seeds import MAX_EPISODES, Purpose, check_count, episode_seeds
from graders.closed_loop.task import Task, TaskLike, load_task
from resolvent.errors import TaskError
from resolvent.reranker import Reranker

DECISIONS_AN_EPISODE = 3  # on average. More would be cheaper, but they depend on one another.
PROBED_EPISODES = 10
TIME_LIMIT = 3600.0  # for one call of the task, which simulating the candidates makes slow

Log = dict[str, np.ndarray]  # `features`, `base_scores`, `cost` and `group`, with one row for each decision


def record(
    task: TaskLike | Task,
    decisions: int = 3000,
    episodes: int = 1000,
    *,
    seed: int = 0,
    jobs: int | None = None,
    timeout: float | None = None,
    resume: str | PathLike[str] | None = None,
    progress: bool = True,
) -> Log:
    """Return a log of `decisions` calls of the task's planner, as the arrays that `numpy.savez` should be given.

    A value is first learned from `episodes`, as in `improve`. Decisions are then sampled from all of the planner's
    iterations, under the plain planner and the improved one in turn. A candidate's `cost` is what the improved planner
    would charge if it knew the true end: the base cost, plus the weighted cost still to come from that end. `features`
    holds the columns of `predicted` and then of `features`, and `group` is the episode's seed.

    The other arguments are as in `trial`, except that an episode that simulates has an hour by default.

    Raises:
        TaskError: If an episode fails, or the task passes no `realised`.
        UsageError: If an argument cannot be used.
    """
    count = check_count("decisions", decisions, 1)
    seeds = episode_seeds(seed, Purpose.LEARNING, check_count("episodes", episodes, LEAST_EPISODES))
    run = ("record", seed, len(seeds))
    with Player(load_task(task), run, jobs=jobs, timeout=timeout, resume=resume, progress=progress) as player:
        probe(player.task)  # before the learning, which takes long
        improved, _ = learn(player, seeds, None)
        player.timeout = timeout or TIME_LIMIT
        return sample_decisions(player, improved, count, episode_seeds(seed, Purpose.TEST, MAX_EPISODES))


def probe(task: Task) -> tuple[Log, list[Episode]]:
    """Play a few plain episodes, and return them with their first decision. Raises `TaskError` if none can be taken."""
    seeds, played = tuple(range(PROBED_EPISODES)), []
    for at in range(0, len(seeds), task.batch):
        call = Call(0, "the plain planner", seeds[at : at + task.batch], False, TIME_LIMIT)
        played += play_call(task, Sampling(Reranker(), share=1, most=1), call).episodes
        if played[-1].decisions:
            return _log(played, len(played)), played
    raise TaskError(f"The task never called reranker.costs(predicted, base_costs) in {len(seeds)} episodes.")


def sample_decisions(player: PlaysArms, improved: Reranker, count: int, seeds: range) -> Log:
    """Play `seeds` from the first, until `count` decisions are labelled. Raises `TaskError`."""
    (plain,) = player.play([plain_arm()], seeds[:PROBED_EPISODES], "Counting decisions")
    share = DECISIONS_AN_EPISODE / max(1, *(episode.calls for episode in plain))
    arm = Arm("the recorded planner", Sampling(improved, share), None, fingerprint(improved.to_bytes(), share))
    played: list[Episode] = []
    while (found := sum(len(episode.decisions) for episode in played)) < count:
        if len(played) == len(seeds):
            raise TaskError(f"{len(seeds):,} episodes gave only {found:,} of the {count:,} decisions.")
        wanted = (count - found) * len(played) / found if found else count / DECISIONS_AN_EPISODE
        more = seeds[len(played) :][: math.ceil(wanted / player.batch) * player.batch]
        played += player.play([arm], more, "Recording the rest" if played else "Recording")[0]
    return _log(played, count)


def _log(episodes: list[Episode], most: int) -> Log:
    rows = [decision | {"group": np.array(episode.seed)} for episode in episodes for decision in episode.decisions]
    if len(shapes := {row["features"].shape for row in rows}) > 1:
        raise TaskError(f"Every call of costs must have as many candidates and features, not {sorted(shapes)}.")
    return {name: np.stack([row[name] for row in rows[:most]]) for name in rows[0]}
