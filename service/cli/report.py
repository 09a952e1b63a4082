"""A verdict, in words that a newcomer understands."""

import math
import sys
from collections.abc import Iterator
from typing import get_args

from rich.console import RenderableType
from rich.text import Text

from beds.figures import figure, format_interval
from graders.verdict import ONE_PICK_AT_A_TIME, Bounds, Pool, Score, StageName, StageResult, Verdict
from resolvent.objectives import OBJECTIVES
from service.cli.terminal import columns, indented, line, lines

LOG_LINES = 20
GAUGE_WIDTH = 30
SAME_REGRET = 0.02  # relative; realised regret is too noisy to tell smaller differences apart

OUTCOMES = {
    "accepted": ("green", "It passed every stage, and beats the best reference ranker."),
    "admissible": ("green", "It is sound and beats the floor, but is not shown to beat the best reference ranker."),
    "error": ("red", "This is our fault, and says nothing about the submission."),
    None: ("green", "It passed every check that needs no training. `daedalus grade` trains and scores it."),
}


def doing(verdict: Verdict) -> str | None:
    """Return what is under way, for a progress display."""
    stages = get_args(StageName)
    if verdict.activity in stages:
        return f"stage {stages.index(verdict.activity) + 1} of {len(stages)}: {verdict.activity}"
    return verdict.activity


def meanings(bounds: Bounds) -> tuple[str, str]:
    """Return what the floor and the top stand for on this kind of bed."""
    if bounds.true_simulator is not None:
        return "the plain planner", "it simulates every candidate and ranks them by their labels; this is no bound"
    if bounds.ceiling is None:
        return "the planner's own pick, by the base score", "picking what turned out best, which no ranker can foresee"
    return "picking the candidate that is predicted nearest the goal", "the Bayes pick, which no ranker can beat"


def gauge(share: float) -> Text:
    filled = round(GAUGE_WIDTH * min(max(share, 0), 1))
    full, empty = "█░" if (sys.stdout.encoding or "utf-8").lower().startswith("utf") else "#."
    return Text.assemble((full * filled, "cyan"), (empty * (GAUGE_WIDTH - filled), "dim"))


def describe(verdict: Verdict) -> Iterator[RenderableType]:
    """Yield the parts of a verdict. The outcome comes last, where the eye is when the command ends."""
    title = line(verdict.name, "bold")
    yield title + line(f" on {verdict.bed}") if verdict.bed else title
    if verdict.stages:
        yield ""
        yield indented(columns(*map(_stage, verdict.stages)))
    if verdict.log.strip():
        yield from _log(verdict.log)
    if verdict.score and (verdict.ladder is None or verdict.ladder.climbed):
        yield from _gain(verdict.score)
        yield from _score(verdict.score)
        yield from _regret(verdict.score)
    if training := verdict.training:
        yield ""
        yield line(training.as_sentence(), "yellow" if training.capped else "dim")
    if verdict.score and verdict.pool and verdict.pool.members:
        yield from _pool(verdict.pool, verdict.score.top_name)
    yield ""
    yield from _outcome(verdict)


def section(name: str, meaning: str, *parts: RenderableType) -> Iterator[RenderableType]:
    yield ""
    yield line(name, "bold") + line(f": {meaning}")
    yield from map(indented, parts)


def _stage(stage: StageResult) -> tuple[Text, ...]:
    if stage.skipped:
        mark, style = "skip", "dim"
    elif stage.passed:
        mark, style = "pass", "green"
    elif stage.name == "pool":
        mark, style = "miss", "yellow"
    else:
        return line("FAIL", "bold red"), line(stage.name), line("The reason is at the end.")
    return line(mark, style), line(stage.name), lines(stage.reason, "dim" if stage.passed else "")


def _log(log: str) -> Iterator[RenderableType]:
    printed = log.rstrip().split("\n")
    meaning = "what the submission printed"
    if len(printed) > LOG_LINES:
        meaning += f"; the last {LOG_LINES} of {len(printed):,} lines, and --json has all"
    return section("Log", meaning, lines("\n".join(printed[-LOG_LINES:]), "dim"))


def _gain(score: Score) -> Iterator[RenderableType]:
    if gain := score.gain:
        spread = f"95% interval {figure(gain.low, signed=True)} to {figure(gain.high, signed=True)}"
        figures = columns((line(figure(gain.value, signed=True), "bold"), spread))
        meaning = f"how much better its {score.objective} is than the floor's, on the same episodes"
        yield from section("Gain", meaning, figures)
    if score.offline_gain:
        meaning = "how much lower its picks' cost still to come is, on recorded decisions; no stage ranks by this"
        yield from section("Offline gain", meaning, line(format_interval(score.offline_gain, "+")))
    if score.hindsight_best is not None:
        yield indented(line(ONE_PICK_AT_A_TIME, "dim"))


def _score(score: Score) -> Iterator[RenderableType]:
    kind, (floor, top) = "held-out" if score.resolution else "fresh", meanings(score)
    spread = f"95% interval {figure(score.low)} to {figure(score.high)}, on {score.episodes:,} {kind} episodes"
    figures = columns(
        ("floor", figure(score.floor), floor),
        (line("this ranker", "bold"), line(figure(score.value), "bold"), spread),
        (score.top_name, figure(score.top), top),
        ("closure", *_closure(score)),
    )
    objective = OBJECTIVES[score.objective]
    if score.seeds:
        notes = f"Its training seeds scored {', '.join(map(figure, score.seeds))}."
    else:
        notes = f"The test set is fixed, so every figure follows from its gain, rounded to {score.resolution:g}."
    return section(score.objective.capitalize(), f"{score.meaning}; {objective.direction}", figures, line(notes, "dim"))


def _closure(score: Score) -> tuple[Text, Text]:
    if score.closure is None:
        return line("none"), line(
            f"floor and {score.top_name} are within noise of each other, so there is no gap to close"
        )
    meaning = line(f" of the gap from floor to {score.top_name}")
    return line(f"{round(100 * score.closure)}%", "bold"), gauge(score.closure) + meaning


def _regret(score: Score) -> Iterator[RenderableType]:
    if score.regret is None:
        return iter(())
    if math.isclose(score.regret, score.floor_regret, rel_tol=SAME_REGRET):
        judgement = line("About the same as the floor's.")
    elif score.regret < score.floor_regret:
        judgement = line("Better than the floor's.", "green")
    else:
        judgement = line("Worse than the floor's: its picks turn out worse, on average.", "yellow")
        if OBJECTIVES[score.objective].is_chance and score.value > score.floor:
            judgement += line(" Its picks win more often, and lose by more.")
    figures = columns(
        ("floor", figure(score.floor_regret)), (line("this ranker", "bold"), line(figure(score.regret), "bold"))
    )
    meaning = "how much worse its pick turns out than the best candidate; lower is better"
    return section("Regret", meaning, figures, judgement)


def _pool(pool: Pool, top_name: str) -> Iterator[RenderableType]:
    rows = [(each.name, figure(each.score), format_interval(each.gain, "+")) for each in pool.members]
    table = columns(*rows, headings=("reference", "score", "this ranker's lead, with its 95% interval"))
    room = line(f"The room left between the best of them and the {top_name} is {figure(pool.room)}.", "dim")
    return section("Pool", "reference rankers, trained the same way and scored on the same episodes", table, room)


def _outcome(verdict: Verdict) -> Iterator[RenderableType]:
    if verdict.outcome == "rejected":
        style, meaning = "red", f"It stopped at the stage `{verdict.stopped_at}`."
    else:
        style, meaning = OUTCOMES[verdict.outcome]
    yield line((verdict.outcome or "passed").upper(), f"bold {style}") + line(f"  {meaning}")
    if verdict.reason and verdict.outcome in ("rejected", "error"):
        yield indented(lines(verdict.reason))
    if verdict.provenance and verdict.outcome:
        yield indented(line(f"seed {verdict.provenance.seed}, sandbox {verdict.provenance.sandbox}", "dim"))
