"""`improve`: learns a reranker from a planner's own episodes, and returns it only if a final test shows a gain."""

from collections.abc import Sequence
from os import PathLike

from graders.closed_loop.arms import make_arm, plain_arm
from graders.closed_loop.comparison import Episodes, compare, paired_gain, task_warnings
from graders.closed_loop.learning.rounds import LEAST_EPISODES, learn
from graders.closed_loop.playing.player import Player
from graders.closed_loop.results import ArmResult, ImproveResult
from graders.closed_loop.seeds import Purpose, check_count, episode_seeds
from graders.closed_loop.task import Task, TaskLike, load_task
from resolvent.reranker import Reranker

LEAST_TEST_EPISODES = 20


def improve(
    task: TaskLike | Task,
    episodes: int = 1000,
    test_episodes: int | None = None,
    *,
    feature_names: Sequence[str] | None = None,
    seed: int = 0,
    jobs: int | None = None,
    timeout: float | None = None,
    resume: str | PathLike[str] | None = None,
    progress: bool = True,
) -> ImproveResult:
    """Learn the cost still to come from played episodes, add it to the planner's costs, and test the result.

    The result's `reranker` changes nothing unless the test shows a sure gain in one measure and no sure harm in the
    other. `task`, `seed`, `jobs`, `timeout`, `resume` and `progress` are as in `trial`.

    Args:
        episodes: The most episodes to play while learning.
        test_episodes: How many new seeds the test plays, with and without the reranker. The default is half of
            `episodes`, but from 100 to 500.
        feature_names: The names of a state's columns, to be saved with the reranker.

    Raises:
        TaskError: If an episode fails. The message gives the seed and the cause.
        UsageError: If an argument cannot be used.
    """
    seeds = episode_seeds(seed, Purpose.LEARNING, check_count("episodes", episodes, LEAST_EPISODES))
    count = min(max(len(seeds) // 2, 100), 500) if test_episodes is None else test_episodes
    test_seeds = episode_seeds(seed, Purpose.TEST, check_count("test_episodes", count, LEAST_TEST_EPISODES))
    run = ("improve", seed, len(seeds))
    with Player(load_task(task), run, jobs=jobs, timeout=timeout, resume=resume, progress=progress) as player:
        reranker, played = learn(player, seeds, feature_names)
        plain, learned = player.play(
            [plain_arm(), make_arm("the learned reranker", reranker)], test_seeds, "Final test"
        )
    tested = ArmResult(**compare(plain, learned))
    improved, reason = _decide(plain, learned, tested)
    return ImproveResult(
        cost=tested.cost,
        success=tested.success,
        improved=improved,
        reason=reason,
        episodes=played,
        test_episodes=len(test_seeds),
        warnings=task_warnings(plain, [learned]),
        reranker=reranker if improved else Reranker(),
    )


def _decide(plain: Episodes, learned: Episodes, tested: ArmResult) -> tuple[bool, str]:
    measures, reason = tested.measures, tested.conclusion("The learned reranker")
    # A gain in either measure will do, so each has to meet a stricter level for luck to pass no more often.
    has_gain = any(paired_gain(plain, learned, measure, len(measures)).low > 0 for measure in measures)
    has_harm = any(each.gain.high < 0 for each in measures.values())
    if has_gain and not has_harm:
        return True, reason
    if not has_harm and any(each.gain.low > 0 for each in measures.values()):
        reason = "The gain is too narrow to rule out luck, as two measures were tested. More test episodes would tell."
    return False, f"{reason} So the reranker that is returned changes nothing."
