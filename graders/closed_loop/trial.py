"""`trial`: plays the plain planner and each reranker on the same seeds, and reports the paired gains."""

from collections.abc import Mapping
from functools import cache
from os import PathLike

from graders.closed_loop.arms import ArmLike, make_arm, plain_arm
from graders.closed_loop.comparison import compare, mean_outcome, task_warnings, unseeded_warning
from graders.closed_loop.playing.episode import Episode
from graders.closed_loop.playing.player import Player
from graders.closed_loop.results import ArmResult, TrialResult
from graders.closed_loop.seeds import Purpose, check_count, episode_seeds
from graders.closed_loop.task import Task, TaskLike, UserFile, load_task
from resolvent.errors import UsageError


def trial(
    task: TaskLike | Task,
    arms: Mapping[str, ArmLike] | None = None,
    episodes: int = 200,
    *,
    seed: int = 0,
    jobs: int | None = None,
    timeout: float | None = None,
    resume: str | PathLike[str] | None = None,
    progress: bool = True,
) -> TrialResult:
    """Play the plain planner and every arm on the same seeds, and return the paired gains in cost and success.

    Args:
        task: `episode(seed, reranker)`, `episodes(seeds, reranker)`, or the path of a Python file that defines one.
        arms: By name: a reranker, a graded ranker's module, a function of `(predicted, base_costs)`, or a path.
        episodes: How many seeds each arm plays.
        seed: Chooses the seeds. Another value gives an independent trial.
        jobs: How many processes play. The default is one for each core, and 1 plays in the caller's process.
        timeout: The seconds after which an episode counts as hung. The default is 600 for an arm's first three
            episodes, and then 20 times its slowest, but at least 60.
        resume: A file that keeps the played episodes for good, and whose episodes are used even if the task has
            changed. Without it, a stopped run resumes when it is repeated with an unchanged task.
        progress: Whether to show progress on stderr.

    Raises:
        TaskError: If an episode fails. The message gives the seed, the arm and the cause.
        UsageError: If an argument or an arm cannot be used.
    """
    seeds = episode_seeds(seed, Purpose.TRIAL, check_count("episodes", episodes, 2))
    if arms is not None and not (isinstance(arms, Mapping) and all(isinstance(name, str) for name in arms)):
        raise UsageError('Give the arms by name, as in {"mine": reranker}.')
    open_file = cache(UserFile)  # a file that holds both the task and an arm is run once
    task = load_task(task, open_file)
    named = {name: make_arm(name, arm, open_file) for name, arm in (arms or {}).items()}
    with Player(task, ("trial", seed), jobs=jobs, timeout=timeout, resume=resume, progress=progress) as player:
        plain, *others = player.play([plain_arm(), *named.values()], seeds, "Trial")
        warnings = task_warnings(plain, others)
        if not others:
            warnings += _replay_warnings(player, plain[: max(2, task.batch)])
    return TrialResult(
        episodes=len(seeds),
        first_seed=seeds[0],
        plain={measure: mean_outcome(plain, measure) for measure in plain[0].outcome},
        arms={name: ArmResult(**compare(plain, arm, len(others))) for name, arm in zip(named, others, strict=True)},
        warnings=warnings,
    )


def _replay_warnings(player: Player, episodes: list[Episode]) -> list[str]:
    """With no second arm to compare starts with, only playing a seed again shows whether the task obeys it."""
    (again,) = player.play([plain_arm("the plain planner, again")], [each.seed for each in episodes], "Replay")
    differing = [a.seed for a, b in zip(episodes, again, strict=True) if a.outcome != b.outcome]
    return [unseeded_warning(differing[0], "ended differently")] if differing else []
