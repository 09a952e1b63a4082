"""Says from logged episodes whether re-ranking would help a planner, and how much of its model's error is shared."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import Field

from beds.diagnosis.advice import BASELINES, CORRECTIONS, is_worthwhile, recommend
from beds.diagnosis.endpoints import ErrorSums
from beds.diagnosis.folds import FOLDS, Rows, blocks_of
from beds.diagnosis.gains import Tried, try_corrections
from beds.figures import Interval, Record, format_interval
from beds.intervals import estimate, mean_interval
from beds.logs.baseline import baseline_notes, is_worse_than_chance
from beds.logs.dependence import find_groups
from beds.logs.log import Label, Log, Outcome, varies
from beds.logs.planner_log import PlannerLog
from beds.logs.ragged import read_padded
from beds.logs.reading.sources import Source
from beds.picks import estimate_picks
from beds.reports import Gain, Report, Table
from resolvent.errors import BadLog, UsageError
from resolvent.objectives.base import picked

FEWEST_EPISODES = 50


class Correction(Record):
    """A way of re-ranking that was tried."""

    name: str = Field(description="endpoints, linear or trees")
    gain: Interval = Field(description="Its gain on held-out episodes. All corrections' intervals hold together at 95%")


class Diagnosis(Report):
    """What `diagnose` found. The figures of the model's error are None unless the log has all three endpoint arrays."""

    episodes: int
    dropped: int = Field(description="Episodes with fewer than two real candidates, which are left out")
    no_choice: int = Field(description="Episodes in which all candidates turn out alike, which `hit` leaves out")
    groups: int = Field(description="The groups of episodes that depend on one another, as given or as found")
    candidates: int
    dimensions: int | None = None
    objective: Label = Field(description="What the gains are in")
    baseline: Literal["base_scores", "distance", "random"] = Field(description="What makes the planner's own pick")
    shared_fraction: Interval | None = Field(None, description="The share of squared error that all candidates have")
    error: float | None = Field(None, description="Root mean square length of realised minus predicted")
    shared_error: float | None = Field(None, description="The same for its shared part")
    spread: float | None = Field(None, description="Root mean square distance of a prediction from its set's centre")
    shared_to_spread: float | None = Field(None, description="shared_error over spread; null if there is no spread")
    hit: Interval | None = Field(description="How often the planner's pick turns out best; null if there is no choice")
    regret: Interval = Field(description="How much worse the planner's pick turns out than the best candidate")
    corrections: list[Correction] = Field(description="The corrections that were tried, best first")
    gain: Interval = Field(description="What the best correction gains an episode, held out; positive is better")
    direct_gain: Interval = Field(description="The same from the two picks alone, which assumes less")
    changed: float = Field(description="The share of episodes in which it changes the pick")
    rerank: bool
    recommendation: str
    notes: list[str] = Field(description="What was found about the log itself, such as dependence between episodes")

    def table(self) -> Table:
        return Table(
            ["correction", f"gain in {self.objective}"],
            [[CORRECTIONS[each.name], Gain(**dict(each.gain))] for each in self.corrections],
        )

    def sentences(self) -> list[str]:
        said = [
            f"{self.episodes:,} episodes of up to {self.candidates:,} candidates. Gains are over "
            f"{BASELINES[self.baseline][0]}, whose regret is {format_interval(self.regret)}."
        ]
        if self.shared_fraction:
            fraction = format_interval(self.shared_fraction)
            said.append(f"The share of the model's squared error that all candidates have in common is {fraction}.")
        return [*said, *self.notes, self.recommendation]


def diagnose(source: Source, objective: Outcome | None = None, **columns: str | Sequence[str]) -> Diagnosis:
    """Say whether re-ranking would beat the planner's own pick.

    Args:
        source: A log, or what `read_log` reads. It has `predicted` and `realised` [N, K, D] and `goal` [N, D]; or
            `features` [N, K, F] with `cost` or `success` [N, K]; or both.
        objective: The label to judge picks on, where the log has both `cost` and `success`.
        **columns: The array or column for each role, as `daedalus.read_log` takes them.

    Raises:
        BadLog: If an array is wrong, or the episodes depend on one another and form too few groups.
        UsageError: If `objective` or a column is given with a log that has been read already.
    """
    if not isinstance(source, PlannerLog):
        return examine(read_padded(source, FEWEST_EPISODES, objective, columns))[0]
    if objective or columns:
        raise UsageError("This log has been read already. Give `objective` and the columns' names to read_log.")
    if len(source) < FEWEST_EPISODES:
        raise BadLog(f"The log has too few episodes: {len(source)}. Log at least {FEWEST_EPISODES}.")
    return examine(source.in_one_block())[0]


def examine(log: Log) -> tuple[Diagnosis, list[Tried]]:
    """Return the diagnosis of a log that has been read, and the fitted corrections, best first."""
    grouping = find_groups(log)
    blocks = blocks_of(grouping.group)
    # The ends of a run that was found are uncertain, so its intervals treat whole blocks as the independent units.
    group, fold = blocks if log.group is None and grouping.notes else grouping.group, blocks % FOLDS
    sums = ErrorSums.of(log, fold) if log.predicted is not None and log.realised is not None else None

    at_stake = (picked(log.values, log.values, log.mask) - picked(-log.base_scores, log.values, log.mask)).mean()
    maybe_reward = log.baseline == "base_scores" and is_worse_than_chance(log, group)
    tried = try_corrections(log, fold, group, sums, maybe_reward)
    tried.sort(key=lambda each: (is_worthwhile(each, at_stake), each.gain.value), reverse=True)

    all_succeed = (log.objective == "success") & (log.values == log.mask).all(1)
    has_choice = (varies(log.cost, log.mask) | varies(log.values, log.mask)) & ~all_succeed
    regrets = (log.cost - log.cost.min(1, keepdims=True, where=log.mask, initial=np.inf)) * log.mask
    hits = picked(-log.base_scores, regrets == 0, log.mask)[has_choice]
    found = Diagnosis(
        episodes=len(group),
        dropped=log.dropped,
        no_choice=int((~has_choice).sum()),
        groups=int(grouping.group.max()) + 1,
        candidates=log.mask.shape[1],
        objective=log.label,
        baseline=log.baseline,
        **(_error_figures(log, sums, group) if sums else {}),
        hit=mean_interval(hits, group[has_choice], bounds=(0, 1)) if len(np.unique(group[has_choice])) > 1 else None,
        regret=_regret(log, regrets, group),
        corrections=[Correction(name=each.name, gain=each.gain) for each in tried],
        gain=tried[0].gain,
        direct_gain=tried[0].direct_gain,
        changed=tried[0].changed,
        rerank=is_worthwhile(tried[0], at_stake),
        recommendation=recommend(log, tried, at_stake, maybe_reward),
        notes=[*log.notes, *baseline_notes(log, group), *grouping.notes],
    )
    return found, tried


def _regret(log: Log, regrets: np.ndarray, group: Rows) -> Interval:
    if np.isin(regrets, (0, 1)).all():
        return mean_interval(picked(-log.base_scores, regrets, log.mask), group, bounds=(0, 1))
    found = estimate_picks(-log.base_scores, -regrets, log.mask, group, is_chance=False).interval(sign=-1)
    return Interval(**{name: max(0, end) for name, end in found})


def _error_figures(log: Log, sums: ErrorSums, group: Rows) -> dict[str, Any]:
    """Split the squared error into its shared and own parts, as an analysis of variance does."""
    count = log.mask.sum(1)
    own = sums.own_squares / (count - 1)
    shared = np.square(sums.shared_error).sum(1) - own / count  # the mean of K errors keeps 1/K of their own parts
    total, shared_error = (shared + own).mean(), max(shared.mean(), 0) ** 0.5
    spread, fraction = np.mean(sums.place_squares / (count - 1)) ** 0.5, shared.mean() / (total or 1)
    # The fraction is a ratio of means, whose interval comes from the delta method.
    found = estimate(fraction + (shared - fraction * (shared + own)) / (total or 1), group)
    # Squared errors have a long upper tail, which a few groups seldom show. Allow for an exponential one at least.
    interval = replace(found, skew=max(found.skew, 2 / (group.max() + 1) ** 0.5)).interval()
    return {
        "dimensions": sums.centre.shape[1],
        "shared_fraction": Interval(**{name: np.clip(end, 0, 1) for name, end in interval}),
        "error": total**0.5,
        "shared_error": shared_error,
        "spread": spread,
        "shared_to_spread": shared_error / spread if spread else None,
    }
