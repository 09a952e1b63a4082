"""Checks that a task's episodes agree with one another in what they report."""

from graders.closed_loop.playing.calls import failure
from graders.closed_loop.playing.episode import Episode

EPISODES_WITHOUT_COSTS = 50  # a few may start at their goal, but not so many in a row
NEVER_CALLED = "It never called reranker.costs(predicted, base_costs), nor did any other episode. No reranker can act."


class Consistency:
    """Remembers the episodes of one run. Its methods raise `TaskError`."""

    def __init__(self) -> None:
        self._first: Episode | None = None
        self._first_with_columns: Episode | None = None
        self._checked = self._calls = 0

    def check(self, episode: Episode, arm_name: str) -> Episode:
        """Return `episode`, if it has the same measures and columns as the earlier ones."""
        first = self._first = self._first or episode
        if episode.outcome.keys() != first.outcome.keys():
            given, before = (" and ".join(each.outcome) for each in (episode, first))
            raise failure([episode.seed], arm_name, f"It returned {given}, but {before} on seed {first.seed}.")
        if episode.columns is not None:
            first = self._first_with_columns = self._first_with_columns or episode
            if episode.columns != first.columns:
                cause = f"Its states have {episode.columns} columns, but had {first.columns} on seed {first.seed}."
                raise failure([episode.seed], arm_name, cause)
        self._checked, self._calls = self._checked + 1, self._calls + episode.calls
        if self._checked >= EPISODES_WITHOUT_COSTS:
            self.require_a_call(episode.seed, arm_name)
        return episode

    def require_a_call(self, seed: int, arm_name: str) -> None:
        if not self._calls:
            raise failure([seed], arm_name, NEVER_CALLED)
