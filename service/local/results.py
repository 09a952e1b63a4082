"""What `daedalus.grade` and `daedalus.compare` return."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from pydantic import PrivateAttr

from beds.figures import Interval, figure, format_interval
from beds.reports import Cell, Gain, Report, Table
from graders.grader import Graded
from graders.intake.source import RankerSource
from graders.verdict import ONE_PICK_AT_A_TIME, Ranking, Score, Verdict
from resolvent.errors import UsageError
from resolvent.objectives import OBJECTIVES

if TYPE_CHECKING:
    from torch import nn


class GradedRanker(Verdict, Report):
    """A verdict, with the ranker that was trained for it."""

    _load: Callable[[], "nn.Module"] | None = PrivateAttr(None)
    _model: bytes | None = PrivateAttr(None)

    @classmethod
    def of(cls, graded: Graded, ranker: RankerSource | Callable[[dict[str, Any]], Any]) -> Self:
        verdict = cls(**dict(graded.verdict))
        if verdict.kind == "open":
            verdict._model = graded.weights
        elif graded.weights and graded.build:
            verdict._load = partial(_load_module, ranker, graded.build.spec, graded.weights, graded.build.seeds[0])
        return verdict

    def load_module(self) -> "nn.Module":
        """Return the first seed's trained module, in eval mode. Raises `UsageError` if the verdict has no score.

        This runs the submission's Python in your own process, so call it only for code that you trust.
        """
        if self.kind == "open":
            raise UsageError("An open submission has a model of its own, and no module. Use `pickled_model()`.")
        if self._load is None:
            raise UsageError(f"There is no trained module, as grading stopped at `{self.stopped_at}`. {self.reason}")
        return self._load()

    def pickled_model(self) -> bytes:
        """Return what an open submission's `fit` returned for the first seed. Raises `UsageError` if there is none.

        Unpickling it runs the submission's code in your own process, and needs its folder on `sys.path`.
        """
        if self._model is None:
            raise UsageError("Only an open submission with a score has a pickled model.")
        return self._model

    def table(self) -> Table:
        if not (score := self.score):
            rows: list[list[Cell]] = [
                [stage.name, "skipped" if stage.skipped else "passed" if stage.passed else "failed"]
                for stage in self.stages
            ]
            return Table(["Stage", "Result"], rows)
        rows = [["the floor", figure(score.floor), _gain(score.gain)]]
        rows += [[each.name, figure(each.score), _gain(each.gain)] for each in self.pool.members] if self.pool else []
        return Table(["Rival", score.objective.capitalize(), f"Gain of {self.name} over it"], rows)

    def sentences(self) -> list[str]:
        where = f" on {self.bed}" if self.bed else ""
        said = f"{(self.outcome or '').upper()}{where}. {self.reason}".split("\n")  # a reason may hold a traceback
        if score := self.score:
            closure = "" if score.closure is None else f", which is {score.closure:.0%} of the way from the floor"
            said.append(
                f"Its {score.objective} is {figure(score.value)}{closure}. The {score.top_name} is {figure(score.top)}."
            )
            said.append(_method(score))
            if score.offline_gain:
                gain = format_interval(score.offline_gain, "+")
                said.append(f"On recorded decisions, its gain in the cost still to come is {gain}.")
            if score.hindsight_best is not None:
                said.append(ONE_PICK_AT_A_TIME)
        return said


class ComparedRankers(Ranking, Report):
    """Several verdicts on the same episodes, with the paired gain of each pair."""

    def table(self) -> Table:
        scores = {verdict.name: verdict.score for verdict in self.verdicts if verdict.score}
        gains = {(pair.first, pair.second): pair.gain for pair in self.gains}
        rivals = list(scores)[1:]
        rows: list[list[Cell]] = [
            [
                name,
                Interval(value=score.value, low=score.low, high=score.high),
                _gain(score.gain),
                *(_gain(gains.get((name, rival))) for rival in rivals),
            ]
            for name, score in scores.items()
        ]
        return Table(["Ranker", "Score", "Gain over the floor", *(f"Gain over {rival}" for rival in rivals)], rows)

    def sentences(self) -> list[str]:
        said = [f"{each.name} is {each.outcome}. {each.reason}" for each in self.verdicts]
        return [*said, *(_method(each.score) for each in self.verdicts[:1] if each.score)]


def _gain(gain: Interval | None) -> Cell:
    return Gain(**dict(gain)) if gain else ""


def _method(score: Score) -> str:
    objective = OBJECTIVES[score.objective]
    return (
        f"The score is {score.meaning}, on {score.episodes:,} episodes; {objective.direction}. "
        "A positive gain is better, and intervals are 95%."
    )


def _load_module(*arguments: Any) -> "nn.Module":
    from graders.trained_module import load_module  # imports torch, which grading itself does not need

    return load_module(*arguments)
